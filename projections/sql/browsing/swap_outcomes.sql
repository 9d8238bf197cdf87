-- One row per step of $step_ms and outcome after $seq: how many swaps started in that step.
SELECT (started_ms - $start_ms) // $step_ms, if(end_seq <= $seq, outcome, 'open'), count(*)
FROM swaps
WHERE start_seq <= $seq AND ($app IS NULL OR app = $app)
    AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
GROUP BY ALL
