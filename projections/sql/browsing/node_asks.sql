-- One row per ask that had reserved the node $name after $seq, then per ask with room there, then per
-- foreign allocation.
FROM (
    SELECT key, app, ask_seq, state, node, resources, placeholder, task_group, reserved_node, release_requested
    FROM ask_steps
    WHERE seq <= $seq AND $seq < until_seq AND (reserved_node = $name OR (has_room AND node = $name))
    UNION ALL BY NAME
    SELECT key, 'foreign' AS state, resources FROM foreign_steps WHERE node = $name AND seq <= $seq AND $seq < until_seq
)
ORDER BY reserved_node IS NULL, ask_seq NULLS LAST, key
