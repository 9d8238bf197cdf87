-- One row per resource: what placeholders had held by $time_ms, in stored units times ms, and who held the most.
WITH held AS (
    SELECT resource, app, sum(change::HUGEINT * ($time_ms - time_ms)) AS amount_ms
    FROM idle_changes
    WHERE seq <= $seq AND ($app IS NULL OR app = $app) AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
    GROUP BY ALL
)
SELECT resource, sum(amount_ms), max_by((app, amount_ms), (amount_ms, app), $most) FILTER (amount_ms > 0)
FROM held
GROUP BY resource
ORDER BY resource
