ALTER TABLE pump ADD COLUMN source TEXT DEFAULT 'gateway' NOT NULL;
ALTER TABLE pump ADD COLUMN implausible TEXT;
CREATE TABLE weather_place (
    id TEXT NOT NULL PRIMARY KEY,
    in_use INTEGER NOT NULL,
    outlook BLOB,
    climate BLOB,
    fetched BLOB,
    record BLOB
);
CREATE TABLE feeder_place (feeder TEXT NOT NULL PRIMARY KEY, place TEXT NOT NULL);
CREATE TABLE pump_location (
    pump TEXT NOT NULL PRIMARY KEY,
    feeder TEXT,
    latitude DOUBLE PRECISION NOT NULL,
    longitude DOUBLE PRECISION NOT NULL
);
CREATE TABLE weather_quota (server TEXT NOT NULL PRIMARY KEY, used BLOB NOT NULL);
