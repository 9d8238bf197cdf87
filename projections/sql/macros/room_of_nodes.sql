-- One row per change of a node's use or standing, per resource. Use is allocations, swaps' holds and foreign work.
-- Without `every_node`, it follows the use only of nodes that ever drain, which is all that capacity depends on.
CREATE OR REPLACE MACRO room_of_nodes(every_node) AS TABLE
WITH standing AS MATERIALIZED (
    SELECT seq, type, node, status, declared
    FROM standing_of_nodes()
    WHERE type NOT IN ('NodeCordoned', 'NodeUncordoned', 'NodeRemoved')
), foreign_work AS (
    FROM foreign_work_of_nodes()
), others AS (
    SELECT seq, node, resources, 1 AS sign FROM foreign_work
    UNION ALL
    SELECT end_seq, node, resources, -1 FROM foreign_work WHERE end_seq IS NOT NULL
    UNION ALL
    SELECT seq, node, resources, if(type = 'ReplacementStarted', 1, -1)
    FROM events
    WHERE type IN ('ReplacementStarted', 'ReplacementConfirmed', 'ReplacementReversed') AND node <> partner_node
), changes AS MATERIALIZED (
    FROM (
        SELECT seq, node, resource, change FROM allocation_changes
        UNION ALL
        SELECT seq, node, resource, sum(change)::BIGINT
        FROM (SELECT seq, node, unnest(map_keys(resources)) AS resource, sign * unnest(map_values(resources)) AS change
            FROM others)
        GROUP BY ALL
    )
    WHERE every_node OR node IN (SELECT node FROM standing WHERE status = 'draining')
), types AS (
    SELECT DISTINCT node, resource FROM changes
    UNION
    SELECT node, unnest(map_keys(declared)) FROM standing
), statements AS (
    -- -1 stands for a drain.
    SELECT seq, node, resource,
        CASE status WHEN 'gone' THEN 0 WHEN 'draining' THEN -1 ELSE coalesce(declared[resource], 0) END AS stated
    FROM standing JOIN types USING (node)
), entries AS (
    SELECT *, false AS restated FROM changes
    UNION ALL
    SELECT seq, node, resource, 0, true FROM statements
), running AS (
    SELECT *, sum(change) OVER (PARTITION BY node, resource ORDER BY seq, change ROWS UNBOUNDED PRECEDING) AS used
    FROM entries
)
-- Not last_value(stated IGNORE NULLS): it looks back over all the nulls from each row, and a node is seldom restated.
SELECT running.*, coalesce(stated = -1, false) AS draining, if(stated = -1, used, coalesce(stated, 0)) AS capacity
FROM running ASOF LEFT JOIN statements USING (node, resource, seq)
