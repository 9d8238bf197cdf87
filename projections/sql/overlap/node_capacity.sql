-- Like node_capacity, where a node that several logs of one cluster have is one node, as it was last described.
SELECT * REPLACE (
    capacity - lag(capacity, 1, 0) OVER (
        PARTITION BY {clusters}[list_position(list_transform(getvariable('logs'), lambda log: log.name), log_name)],
            node, resource
        ORDER BY time, log_name, seq
    ) AS change
)
FROM (
{each}
)
