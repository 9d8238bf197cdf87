-- One row per outcome after $seq and, for swaps, per step of $step_ms in which they started: how many there were.
-- A swap that started before the log's start at $start_seq has no step.
SELECT if(end_seq <= $seq, outcome, if(is_swap, 'swapping', 'open')),
    if(is_swap AND start_seq > $start_seq, (started_ms - $start_ms) // $step_ms, NULL), count(*)
FROM outcomes
WHERE start_seq <= $seq AND ($app IS NULL OR app = $app)
    AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
GROUP BY ALL
