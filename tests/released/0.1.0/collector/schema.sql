-- The collector's tables, in the SQL that SQLite and PostgreSQL share. Times are seconds since 1970.
CREATE TABLE heatcast_store (version INTEGER NOT NULL, client_id TEXT NOT NULL);

-- Each pump's latest forecast. `numbers` is described in numbers.py.
CREATE TABLE pump (
    id TEXT PRIMARY KEY,
    issued_s BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    gateway_id TEXT NOT NULL,
    feeder TEXT,
    status TEXT NOT NULL,
    first_month TEXT NOT NULL,
    flagged_kwh DOUBLE PRECISION,
    reading_s BIGINT NOT NULL,
    retired_s BIGINT,
    numbers BYTEA NOT NULL,
    message BYTEA NOT NULL
);

-- The first forecast that was issued in each month.
CREATE TABLE first_forecast (
    pump TEXT NOT NULL,
    month TEXT NOT NULL,
    issued_s BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    gateway_id TEXT NOT NULL,
    message BYTEA NOT NULL,
    PRIMARY KEY (pump, month)
);

-- The fullest, and then the latest, `last_month` that was sent about each month.
CREATE TABLE past_month (
    pump TEXT NOT NULL,
    month TEXT NOT NULL,
    covered_tenths INTEGER NOT NULL,
    issued_s BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    gateway_id TEXT NOT NULL,
    account BYTEA NOT NULL,
    PRIMARY KEY (pump, month)
);

-- When each gateway last spoke for a pump.
CREATE TABLE claim (
    pump TEXT NOT NULL,
    gateway_id TEXT NOT NULL,
    issued_s BIGINT NOT NULL,
    PRIMARY KEY (pump, gateway_id)
);

CREATE TABLE gateway (id TEXT PRIMARY KEY, healthy INTEGER NOT NULL, health BYTEA NOT NULL);

CREATE TABLE set_aside_count (reason TEXT PRIMARY KEY, messages BIGINT NOT NULL);

-- The latest message that was set aside, for each reason and topic.
CREATE TABLE set_aside (
    reason TEXT NOT NULL,
    topic TEXT NOT NULL,
    received_s BIGINT NOT NULL,
    detail TEXT NOT NULL,
    payload BYTEA NOT NULL,
    PRIMARY KEY (reason, topic)
)
