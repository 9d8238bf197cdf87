-- One row per placeholder or swap that had the outcome $outcome after $seq, or at the end if that is null.
-- Those that had not ended come oldest first, and the others latest first. Nothing later than $seq is told.
WITH so_far AS (
    SELECT *, coalesce(end_seq <= coalesce($seq, end_seq), false) AS over, over OR is_swap AS paired
    FROM outcomes
    WHERE start_seq <= coalesce($seq, start_seq) AND ($app IS NULL OR app = $app)
        AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
)
SELECT count(*) OVER () AS total, log_name AS log, app, app_seq, task_group, placeholder_key, placeholder_seq,
    if(placed_seq <= coalesce($seq, placed_seq), placeholder_node, NULL) AS placeholder_node,
    if(paired, real_key, NULL) AS real_key, if(paired, real_seq, NULL) AS real_seq,
    if(paired, real_node, NULL) AS real_node, start_seq, if(over, end_seq, NULL) AS end_seq,
    if(over, reason, NULL) AS reason, if(over, cause, NULL) AS cause, if(over, cause_seq, NULL) AS cause_seq,
    over AND inferred AS inferred, started_ms, if(over, ended_ms, NULL) AS ended_ms
FROM so_far
WHERE if(over, outcome, if(is_swap, 'swapping', 'open')) = $outcome
ORDER BY log_name, if(over, -so_far.end_seq, start_seq)
LIMIT $limit OFFSET $offset
