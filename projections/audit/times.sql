-- One row per given seq: its time, in ms.
SELECT seq, epoch_ms(time) FROM events WHERE seq IN (SELECT unnest($seqs::BIGINT[]))
