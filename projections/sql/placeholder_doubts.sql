-- One row: what an imported log left unknown after $seq, or at its end if that is null.
SELECT (SELECT count(*) FROM events WHERE log_name = $log AND type = 'Gap' AND seq <= coalesce($seq, seq)),
    count(*), count(*) FILTER (outcome = 'confirmed' AND swap_ms IS NULL AND end_seq <= coalesce($seq, end_seq))
FROM outcomes
WHERE log_name = $log AND start_seq <= coalesce($seq, start_seq)
