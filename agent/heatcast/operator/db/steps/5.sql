CREATE TABLE stored_forecast (
    pump TEXT NOT NULL, run BIGINT NOT NULL, numbers BLOB NOT NULL, correction BLOB,
    message BLOB NOT NULL,
    PRIMARY KEY (pump, run)
);
INSERT INTO stored_forecast SELECT id, 0, numbers, correction, message FROM pump;
CREATE TABLE batch_run (id BIGINT NOT NULL PRIMARY KEY, alive_s BIGINT NOT NULL);

-- SQLite before 3.35 cannot drop a column.
CREATE TABLE pump_5 (
    id TEXT NOT NULL PRIMARY KEY,
    issued_s BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    gateway_id TEXT NOT NULL,
    feeder TEXT,
    status TEXT NOT NULL,
    first_month TEXT NOT NULL,
    flagged_kwh DOUBLE PRECISION,
    reading_s BIGINT NOT NULL,
    retired_s BIGINT,
    source TEXT NOT NULL DEFAULT 'gateway',
    implausible TEXT,
    flagged_since TEXT,
    flagged_month TEXT,
    accepted_month TEXT,
    accepted_drop_s BIGINT,
    sound_days INTEGER NOT NULL DEFAULT 0,
    returns_s BIGINT,
    silent_s BIGINT NOT NULL DEFAULT 0,
    run BIGINT NOT NULL DEFAULT 0,
    model TEXT NOT NULL DEFAULT '',
    feeder_key TEXT NOT NULL DEFAULT '',
    stamp BIGINT
);
INSERT INTO pump_5 SELECT
    id, issued_s, sequence, gateway_id, feeder, status, first_month, flagged_kwh, reading_s,
    retired_s, source, implausible, flagged_since, flagged_month, accepted_month, accepted_drop_s,
    sound_days, returns_s, silent_s, 0, '', '', NULL
FROM pump;
DROP TABLE pump;
ALTER TABLE pump_5 RENAME TO pump;
CREATE INDEX ix_pump_feeder_key ON pump (feeder_key);
CREATE UNIQUE INDEX ix_pump_stamp ON pump (stamp);
CREATE INDEX ix_claim_gateway_id ON claim (gateway_id);
ALTER TABLE gateway ADD COLUMN pumps INTEGER NOT NULL DEFAULT 1;
