-- One row per resource: what placeholders had held by $time_ms, in stored units times ms, and who held the most.
-- `reused` says that another gang had had the application's name by then.
WITH held AS (
    SELECT resource, app, app_seq, sum(change::HUGEINT * ($time_ms - time_ms)) AS amount_ms
    FROM idle_changes
    WHERE seq <= $seq AND ($app IS NULL OR app = $app) AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
    GROUP BY ALL
), names AS (
    SELECT app, min(app_seq) < max(app_seq) AS reused FROM outcomes WHERE start_seq <= $seq GROUP BY app
)
SELECT resource, sum(amount_ms),
    max_by((app, app_seq, reused, amount_ms), (amount_ms, app_seq), $most) FILTER (amount_ms > 0)
FROM held JOIN names USING (app)
GROUP BY resource
ORDER BY resource
