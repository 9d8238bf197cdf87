-- One row per ask or application that waited, with the time at which its wait began.
WITH resumed AS (
    SELECT log_name, seq AS ask_seq, true AS resumed
    FROM ({events})
    WHERE type = 'AskSubmitted' AND tags['slurm/resumed'] = 'true'
), found_late AS (
    -- An ask that an import found late counts in the period in which it was found, with its whole wait.
    SELECT log_name, seq AS ask_seq, greatest(epoch_ms(time) - epoch_ms(ask.created_at), 0) AS unseen_ms
    FROM ({events})
    WHERE type = 'AskSubmitted' AND inferred
)
SELECT * EXCLUDE (unseen_ms), epoch_ms(asked_at) - coalesce(unseen_ms, 0) AS began_ms
FROM (
{waiting}
)
LEFT JOIN found_late USING (log_name, ask_seq)
