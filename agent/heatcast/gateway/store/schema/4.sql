-- The outbox may hold several messages of a topic, since timetabled forecasts are not replaced.
ALTER TABLE outbox RENAME TO old_outbox;

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    topic TEXT NOT NULL,
    payload BLOB NOT NULL
);

CREATE INDEX outbox_topic ON outbox (topic);

INSERT INTO outbox SELECT * FROM old_outbox;

DROP TABLE old_outbox;
