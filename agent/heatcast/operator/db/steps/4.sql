ALTER TABLE set_aside ADD COLUMN feeder TEXT;
ALTER TABLE pump_location ADD COLUMN elevation_m DOUBLE PRECISION;
ALTER TABLE pump ADD COLUMN accepted_drop_s BIGINT;
ALTER TABLE meter ADD COLUMN dataset_gap INTEGER;
CREATE TABLE dataset_gap (
    id INTEGER NOT NULL PRIMARY KEY,
    folder TEXT NOT NULL,
    unlisted BLOB NOT NULL,
    unreadable_files BLOB NOT NULL
);
ALTER TABLE claim ADD COLUMN feeder TEXT;
ALTER TABLE claim ADD COLUMN peak_kw DOUBLE PRECISION;
CREATE TABLE heartbeat (alive_s BIGINT NOT NULL);
ALTER TABLE pump ADD COLUMN sound_days INTEGER NOT NULL DEFAULT 0;
CREATE TABLE measured (
    pump TEXT NOT NULL PRIMARY KEY, household_kw DOUBLE PRECISION NOT NULL, days BLOB NOT NULL
);
CREATE TABLE unused_forecast (
    pump TEXT NOT NULL PRIMARY KEY, issued_s BIGINT NOT NULL, account BLOB NOT NULL
);
ALTER TABLE pump ADD COLUMN returns_s BIGINT;
UPDATE pump SET returns_s = retired_s + 3 * 86400 WHERE retired_s IS NOT NULL;
CREATE TABLE rival_forecast (
    pump TEXT NOT NULL, gateway_id TEXT NOT NULL, issued_s BIGINT NOT NULL, message BLOB NOT NULL,
    PRIMARY KEY (pump, gateway_id)
);
ALTER TABLE pump ADD COLUMN silent_s BIGINT NOT NULL DEFAULT 0;
ALTER TABLE pump ADD COLUMN correction BLOB;
UPDATE pump SET silent_s = issued_s + 3 * 86400;
CREATE TABLE timetabled_forecast (
    pump TEXT NOT NULL, gateway_id TEXT NOT NULL, issued_s BIGINT NOT NULL,
    timetabled_s BIGINT NOT NULL, message BLOB NOT NULL,
    PRIMARY KEY (pump, gateway_id, issued_s)
);
ALTER TABLE gateway ADD COLUMN received_s BIGINT;
CREATE TABLE erased (hash BLOB NOT NULL PRIMARY KEY);
CREATE TABLE erased_load (feeder TEXT NOT NULL PRIMARY KEY, kw BIGINT NOT NULL);
CREATE TABLE service_part (
    name TEXT NOT NULL PRIMARY KEY, due_s BIGINT, succeeded_s BIGINT, outcome TEXT
);
