-- One row per application, task group and resource: what its placeholders held, in stored units times ms.
WITH accepted AS (
    SELECT app, seq AS app_seq FROM events WHERE type = 'AppAccepted'
), held AS (
    SELECT app, ask_seq, task_group, resource, change::HUGEINT * ($end_ms - epoch_ms(time)) AS amount_ms
    FROM allocation_changes
    WHERE placeholder AND ($app IS NULL OR app = $app) AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
)
SELECT held.app, app_seq, task_group, resource, sum(amount_ms)
FROM held ASOF LEFT JOIN accepted ON held.app = accepted.app AND held.ask_seq > accepted.app_seq
GROUP BY ALL
ORDER BY resource
