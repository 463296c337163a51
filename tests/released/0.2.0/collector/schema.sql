CREATE TABLE claim (
    pump TEXT NOT NULL,
    gateway_id TEXT NOT NULL,
    issued_s BIGINT NOT NULL,
    PRIMARY KEY (pump, gateway_id)
);
CREATE TABLE feeder_place (
    feeder TEXT NOT NULL,
    place TEXT NOT NULL,
    PRIMARY KEY (feeder)
);
CREATE TABLE first_forecast (
    pump TEXT NOT NULL,
    month TEXT NOT NULL,
    issued_s BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    gateway_id TEXT NOT NULL,
    in_hindsight INTEGER DEFAULT '0' NOT NULL,
    message BYTEA NOT NULL,
    PRIMARY KEY (pump, month)
);
CREATE TABLE gateway (
    id TEXT NOT NULL,
    healthy INTEGER NOT NULL,
    health BYTEA NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE heatcast_store (
    version INTEGER NOT NULL,
    client_id TEXT NOT NULL
);
CREATE TABLE hindsight (
    pump TEXT NOT NULL,
    month TEXT NOT NULL,
    measured_kwh DOUBLE PRECISION NOT NULL,
    coverage DOUBLE PRECISION NOT NULL,
    trained_on TEXT,
    first_hour_s BIGINT NOT NULL,
    forecast BYTEA NOT NULL,
    hourly_kw BYTEA,
    PRIMARY KEY (pump, month)
);
CREATE TABLE meter (
    pump TEXT NOT NULL,
    whole_house INTEGER NOT NULL,
    PRIMARY KEY (pump)
);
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
CREATE TABLE pump (
    id TEXT NOT NULL,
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
    message BYTEA NOT NULL,
    source TEXT DEFAULT 'gateway' NOT NULL,
    implausible TEXT,
    flagged_since TEXT,
    flagged_month TEXT,
    accepted_month TEXT,
    PRIMARY KEY (id)
);
CREATE TABLE pump_location (
    pump TEXT NOT NULL,
    feeder TEXT,
    latitude DOUBLE PRECISION NOT NULL,
    longitude DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (pump)
);
CREATE TABLE renamed (
    gateway_id TEXT NOT NULL,
    "old" TEXT NOT NULL,
    "new" TEXT NOT NULL,
    at_s BIGINT NOT NULL,
    PRIMARY KEY (gateway_id, "old")
);
CREATE TABLE set_aside (
    reason TEXT NOT NULL,
    topic TEXT NOT NULL,
    received_s BIGINT NOT NULL,
    detail TEXT NOT NULL,
    payload BYTEA NOT NULL,
    PRIMARY KEY (reason, topic)
);
CREATE TABLE shortfall (
    delivered BIGINT NOT NULL,
    until_s BIGINT NOT NULL
);
CREATE TABLE weather_place (
    id TEXT NOT NULL,
    in_use INTEGER NOT NULL,
    outlook BYTEA,
    climate BYTEA,
    fetched BYTEA,
    record BYTEA,
    PRIMARY KEY (id)
);
CREATE TABLE weather_quota (
    server TEXT NOT NULL,
    used BYTEA NOT NULL,
    PRIMARY KEY (server)
);
