-- One row per node after $seq with $search in its name or in a label:
-- its size and use in one resource, and its standing.
WITH shares AS (
    SELECT coalesce(reserved_node, node) AS node, if(has_room, resources[$resource], 0) AS amount,
        reserved_node IS NOT NULL AS reserves
    FROM ask_steps
    WHERE seq <= $seq AND $seq < until_seq AND (has_room OR reserved_node IS NOT NULL)
    UNION ALL
    SELECT node, resources[$resource], false FROM foreign_steps WHERE seq <= $seq AND $seq < until_seq
), totals AS (
    SELECT node, sum(amount) AS used, bool_or(reserves) AS is_reserved FROM shares GROUP BY node
), planned AS (
    SELECT unnest(nodes) AS node FROM plan_steps WHERE seq <= $seq AND $seq < until_seq
)
SELECT node, coalesce(used, 0), declared[$resource],
    CASE WHEN status <> 'active' THEN status WHEN cordoned THEN 'cordoned' WHEN is_reserved THEN 'reserved'
        WHEN node IN (FROM planned) THEN 'planned' ELSE 'open' END
FROM node_steps LEFT JOIN totals USING (node)
WHERE seq <= $seq AND $seq < until_seq AND ($name IS NULL OR node = $name)
    AND ($search = '' OR contains(lower(node), lower($search))
        OR list_bool_or([contains(lower(label.key || '=' || label.value), lower($search))
            FOR label IN map_entries(labels)]))
