-- One row per queue, resource and step of $step_ms in which the level changed. The last step includes $end_ms.
-- Step -1 is all that came before the window.
-- `gained` is the resource-time, in stored units times ms, that the step's changes add before it ends.
WITH stepped AS (
    SELECT *, epoch_ms(time) AS time_ms,
        if(time_ms < $start_ms, -1, least((time_ms - $start_ms) // $step_ms, $steps - 1)) AS step
    FROM (
{levels}
    )
    WHERE time < epoch_ms($before_ms::BIGINT) AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
), by_kind AS (
    SELECT queue, resource, step, placeholder, max(allocated) AS peak, min(time_ms) AS first_ms, sum(change) AS change,
        sum(change::HUGEINT * (least($start_ms + (step + 1) * $step_ms, $end_ms) - time_ms)) AS gained
    FROM stepped
    GROUP BY ALL
)
SELECT queue, resource, step, max(peak)::HUGEINT, min(first_ms), sum(change), sum(gained),
    sum(if(placeholder, change, 0)), sum(if(placeholder, gained, 0))
FROM by_kind
GROUP BY ALL
