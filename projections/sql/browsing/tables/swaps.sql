-- One row per swap started.
SELECT app, queue, task_group, real_key, real_seq, real_node, placeholder_key, placeholder_seq, placeholder_node,
    start_seq, epoch_ms(started_at) AS started_ms, end_seq, epoch_ms(ended_at) AS ended_ms, outcome, end_reason
FROM replacements
