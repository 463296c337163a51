ALTER TABLE set_aside ADD COLUMN feeder TEXT;
