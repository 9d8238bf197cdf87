-- Each queue, as `leaf`, with itself and each of its ancestors.
SELECT leaf, array_to_string(path[:depth], '.') AS queue
FROM (
    SELECT leaf, path, generate_subscripts(path, 1) AS depth
    FROM (SELECT DISTINCT queue AS leaf, string_split(queue, '.') AS path FROM events WHERE type = 'QueueConfigured')
)
