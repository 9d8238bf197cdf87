-- One row per queue and resource: what was still in use in the logs that end inside the window.
SELECT queue, resource, sum(change)
FROM queue_usage JOIN logs USING (log_name)
WHERE epoch_ms(last_at) >= $start_ms AND epoch_ms(last_at) < $end_ms
GROUP BY ALL
