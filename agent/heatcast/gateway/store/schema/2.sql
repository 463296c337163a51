-- Derived from stream_hour by a virtual meter. An hour uses it only if nothing was measured.
CREATE TABLE estimate (
    pump TEXT NOT NULL,
    start_s INTEGER NOT NULL,
    energy_kwh REAL NOT NULL,
    PRIMARY KEY (pump, start_s)
) WITHOUT ROWID;

-- Estimates before done_s are up to date, and those before claimed_s are being made.
CREATE TABLE estimate_progress (
    pump TEXT PRIMARY KEY,
    basis BLOB NOT NULL,
    done_s INTEGER NOT NULL,
    claimed_s INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TRIGGER outdate_on_insert AFTER INSERT ON hour BEGIN
    UPDATE estimate_progress SET done_s = min(done_s, new.start_s), claimed_s = new.start_s
    WHERE pump = new.pump AND claimed_s > new.start_s;
END;

CREATE TRIGGER outdate_on_update AFTER UPDATE ON hour BEGIN
    UPDATE estimate_progress SET done_s = min(done_s, new.start_s), claimed_s = new.start_s
    WHERE pump = new.pump AND claimed_s > new.start_s;
END;

CREATE TRIGGER drop_estimate AFTER DELETE ON hour BEGIN
    DELETE FROM estimate WHERE pump = old.pump AND start_s = old.start_s;
END;
