-- One row per change of one allocation's size in one resource: its start, each resize and its end.
--   seq: the event that changed it
--   time: when
--   ask_seq: the seq that submitted the ask
--   app: its application
--   key: its key
--   node: where it runs
--   queue: its leaf queue
--   user: its application's user
--   task_group: its part of a gang, if any
--   placeholder: whether it is a placeholder
--   resource: the resource type
--   change: the difference; negative for a release or a shrink
WITH signed AS (
    SELECT *, CASE type WHEN 'Released' THEN -1 ELSE 1 END AS sign
    FROM events
    WHERE type IN ('Allocated', 'Released')
), started_or_ended AS (
    SELECT seq, time, ask_seq, app, key, node, queue, "user", task_group, placeholder,
        unnest(map_keys(resources)) AS resource, sign * unnest(map_values(resources)) AS change
    FROM signed
), resized AS (
    -- A resize with no node is of a pending ask.
    SELECT *, unnest(list_distinct(map_keys(resources) || map_keys(amounts.old_resources))) AS resource
    FROM events
    WHERE type = 'Resized' AND node IS NOT NULL
)
SELECT * FROM (
    SELECT * FROM started_or_ended
    UNION ALL
    SELECT seq, time, ask_seq, app, key, node, queue, "user", task_group, placeholder,
        resource, coalesce(resources[resource], 0) - coalesce(amounts.old_resources[resource], 0)
    FROM resized
)
WHERE change <> 0
