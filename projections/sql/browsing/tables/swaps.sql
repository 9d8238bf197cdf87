-- One row per swap started.
SELECT real_seq, placeholder_key, placeholder_seq, start_seq, epoch_ms(started_at) AS started_ms, end_seq,
    epoch_ms(ended_at) AS ended_ms, outcome, end_reason
FROM replacements
