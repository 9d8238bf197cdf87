-- One row per application, task group and resource: what its placeholders held, in stored units times ms.
SELECT log_name, app, app_seq, task_group, resource, sum(change::HUGEINT * (epoch_ms(last_at) - time_ms))
FROM idle_changes JOIN logs USING (log_name)
WHERE ($app IS NULL OR app = $app) AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
GROUP BY ALL
ORDER BY resource
