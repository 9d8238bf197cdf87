-- One row: the last event at or before $time_ms.
SELECT max(seq) FROM events WHERE time <= epoch_ms($time_ms::BIGINT)
