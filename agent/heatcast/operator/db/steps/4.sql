ALTER TABLE set_aside ADD COLUMN feeder TEXT;
ALTER TABLE pump_location ADD COLUMN elevation_m DOUBLE PRECISION;
ALTER TABLE pump ADD COLUMN accepted_drop_s BIGINT;
