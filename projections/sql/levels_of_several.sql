-- Like queue_usage, for the sum of the queues of one name in all logs. A log counts up to its own last event.
WITH own AS MATERIALIZED (
    -- Summed by the millisecond before any sort.
    SELECT log_name, time, queue, resource, placeholder, max(allocated)::HUGEINT AS allocated, sum(change) AS change
    FROM (
{stored}
    )
    GROUP BY ALL
), closed AS (
    SELECT last_at AS time, queue, resource, -sum(change) AS change, placeholder
    FROM own JOIN logs USING (log_name)
    WHERE epoch_ms(last_at) < $end_ms
    GROUP BY log_name, last_at, queue, resource, placeholder
)
SELECT time, queue, resource, change, placeholder,
    -- Within one millisecond two logs have no order, so only these two levels are known to have held.
    greatest(allocated, sum(change) OVER (PARTITION BY queue, resource ORDER BY time)) AS allocated
FROM (FROM own UNION ALL BY NAME FROM closed)
