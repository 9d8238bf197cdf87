-- One row per log: how far the other views know it.
SELECT name AS log_name, location, seq::BIGINT AS seq, head,
    epoch_ms(start_ms::BIGINT) AS first_at, epoch_ms(end_ms::BIGINT) AS last_at
FROM (SELECT unnest(getvariable('logs'), recursive := true))
