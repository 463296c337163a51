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
