CREATE TABLE renamed (
    gateway_id TEXT NOT NULL,
    "old" TEXT NOT NULL,
    "new" TEXT NOT NULL,
    at_s BIGINT NOT NULL,
    PRIMARY KEY (gateway_id, "old")
);
CREATE TABLE meter (pump TEXT NOT NULL PRIMARY KEY, whole_house INTEGER NOT NULL);
CREATE TABLE hindsight (
    pump TEXT NOT NULL,
    month TEXT NOT NULL,
    measured_kwh DOUBLE PRECISION NOT NULL,
    coverage DOUBLE PRECISION NOT NULL,
    trained_on TEXT,
    first_hour_s BIGINT NOT NULL,
    forecast BLOB NOT NULL,
    hourly_kw BLOB,
    PRIMARY KEY (pump, month)
);
CREATE TABLE shortfall (delivered BIGINT NOT NULL, until_s BIGINT NOT NULL);

-- Version 2 did not note when a batch ran, so its forecasts cannot claim to have been in time.
ALTER TABLE first_forecast ADD COLUMN in_hindsight INTEGER DEFAULT '0' NOT NULL;
UPDATE first_forecast SET in_hindsight = 1 WHERE gateway_id = '';

-- Earlier versions kept a rejected message for each reason, and counted every repeat.
DROP TABLE set_aside_count;
DELETE FROM set_aside WHERE EXISTS (
    SELECT 1 FROM set_aside AS later
    WHERE later.topic = set_aside.topic
    AND (later.received_s, later.reason) > (set_aside.received_s, set_aside.reason)
);

ALTER TABLE pump ADD COLUMN flagged_since TEXT;
ALTER TABLE pump ADD COLUMN flagged_month TEXT;
ALTER TABLE pump ADD COLUMN accepted_month TEXT;
