-- One row: the time of one event, in ms.
SELECT epoch_ms(time) FROM events WHERE seq = $seq
