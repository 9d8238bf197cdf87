-- One row per log, with the last commit that the other views include.
--   log_name: its name
--   location: its directory, or its address on Kafka
--   seq: its last commit
--   head: the hash of that commit
--   first_at: the time of its first event
--   last_at: the time of its last event
SELECT name AS log_name, location, seq::BIGINT AS seq, head,
    epoch_ms(start_ms::BIGINT) AS first_at, epoch_ms(end_ms::BIGINT) AS last_at
FROM (SELECT unnest(getvariable('logs'), recursive := true))
