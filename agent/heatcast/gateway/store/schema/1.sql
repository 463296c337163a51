CREATE TABLE setting (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;

CREATE TABLE stream (
    id INTEGER PRIMARY KEY,
    pump TEXT NOT NULL,
    name TEXT NOT NULL,
    signal TEXT NOT NULL,
    grp TEXT NOT NULL,
    rank INTEGER NOT NULL,
    parts INTEGER NOT NULL,
    optional INTEGER NOT NULL,
    UNIQUE (pump, name)
);

CREATE TABLE stream_state (stream INTEGER PRIMARY KEY, tally BLOB NOT NULL, progress BLOB NOT NULL);

-- `data` is the best knowledge so far. Where later readings may still revise it, `firm` is the
-- part that they cannot.
CREATE TABLE stream_hour (
    pump TEXT NOT NULL,
    start_s INTEGER NOT NULL,
    stream INTEGER NOT NULL,
    data BLOB NOT NULL,
    firm BLOB,
    PRIMARY KEY (pump, start_s, stream)
) WITHOUT ROWID;

-- Derived from stream_hour, so that a forecast reads one short row for each hour.
CREATE TABLE hour (
    pump TEXT NOT NULL,
    start_s INTEGER NOT NULL,
    energy_kwh REAL NOT NULL,
    covered_s INTEGER NOT NULL,
    marks INTEGER NOT NULL,
    temp_c REAL,
    known_s REAL NOT NULL,
    PRIMARY KEY (pump, start_s)
) WITHOUT ROWID;

CREATE TABLE pump (id TEXT PRIMARY KEY, hours_added INTEGER NOT NULL) WITHOUT ROWID;

CREATE TRIGGER count_hours AFTER INSERT ON hour BEGIN
    INSERT INTO pump VALUES (new.pump, 1) ON CONFLICT (id) DO UPDATE SET hours_added = hours_added + 1;
END;

CREATE TABLE forecast (
    pump TEXT PRIMARY KEY,
    sequence INTEGER NOT NULL,
    issued_s REAL NOT NULL,
    status TEXT NOT NULL,
    hours_added INTEGER NOT NULL,
    message BLOB NOT NULL
);

-- The first forecast that was issued in each month, for that month.
CREATE TABLE month_forecast (
    pump TEXT NOT NULL,
    month TEXT NOT NULL,
    issued_s REAL NOT NULL,
    energy BLOB NOT NULL,
    PRIMARY KEY (pump, month)
) WITHOUT ROWID;

-- Retained topics keep only their last message, so the outbox does too.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    topic TEXT NOT NULL UNIQUE,
    payload BLOB NOT NULL
);
