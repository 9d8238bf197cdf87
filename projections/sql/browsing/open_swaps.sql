-- One row per swap in flight after $seq, oldest first.
SELECT count(*) OVER () AS total, app, task_group, real_key, real_node, placeholder_key, placeholder_node, start_seq,
    $time_ms - started_ms AS age_ms
FROM swaps
WHERE start_seq <= $seq AND NOT coalesce(end_seq <= $seq, false)
    AND ($app IS NULL OR app = $app) AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
ORDER BY start_seq
LIMIT $limit OFFSET $offset
