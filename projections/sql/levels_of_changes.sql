-- Like queue_usage, for changes that the cache has not summed.
SELECT seq, time, queue, resource,
    sum(change) OVER (PARTITION BY queue, resource ORDER BY time, seq ROWS UNBOUNDED PRECEDING) AS allocated,
    change, placeholder
FROM (
    SELECT seq, time, resource, change, placeholder,
        unnest(list_transform(string_split(queue, '.'), lambda _, depth: array_to_string(string_split(queue, '.')[:depth], '.'))) AS queue
    FROM (
{changes}
    )
)
