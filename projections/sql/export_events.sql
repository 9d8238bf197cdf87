-- The rows of one exported file. Times carry their zone, so that no reader takes them for its own local time.
SELECT * REPLACE (time::TIMESTAMPTZ AS time, deadline::TIMESTAMPTZ AS deadline)
FROM events
WHERE seq BETWEEN $first AND $last
