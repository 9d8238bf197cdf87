-- One row per change of one node's capacity in one resource. While a node drains, its capacity is what is in use.
WITH marks AS MATERIALIZED (
    SELECT seq, time, node, resources AS declares,
        CASE type WHEN 'NodeUpdated' THEN NULL WHEN 'NodeDecommissionRequested' THEN 'draining'
            WHEN 'NodeLeft' THEN 'left' ELSE 'active' END AS becomes,
        type = 'NodeAdded' AS added
    FROM events
    WHERE type IN ('NodeAdded', 'NodeUpdated', 'NodeDecommissionRequested', 'NodeRecommissioned', 'NodeLeft')
), foreign_work AS (
    SELECT seq, time, node, resources, lag(seq) OVER by_key AS old_seq, lag(node) OVER by_key AS old_node,
        lag(resources) OVER by_key AS old_resources
    FROM events
    WHERE type = 'ForeignAllocationReported' OR (type = 'ReleaseReported' AND app IS NULL)
    WINDOW by_key AS (PARTITION BY key ORDER BY seq)
), holdings AS (
    -- `since` finds the node's life: foreign work goes with its node, and the key may come back later.
    SELECT seq, time, node, resources, 1 AS sign, seq AS since FROM foreign_work
    UNION ALL
    SELECT seq, time, old_node, old_resources, -1, old_seq FROM foreign_work
    UNION ALL
    SELECT seq, time, node, resources, if(type = 'ReplacementStarted', 1, -1), seq
    FROM events
    WHERE type IN ('ReplacementStarted', 'ReplacementConfirmed', 'ReplacementReversed') AND node <> partner_node
), uses AS (
    SELECT seq, time, node, resource, sum(change) AS change
    FROM (
        SELECT seq, time, node, since, unnest(map_keys(resources)) AS resource,
            sign * unnest(map_values(resources)) AS change
        FROM holdings
        UNION ALL
        SELECT seq, time, node, seq, resource, change FROM allocation_changes
    ) AS used
    WHERE node IN (SELECT node FROM marks WHERE becomes = 'draining')
        AND NOT EXISTS (FROM marks WHERE added AND marks.node = used.node AND marks.seq BETWEEN since AND used.seq)
    GROUP BY ALL
), kinds AS (
    SELECT node, unnest(map_keys(declares)) AS resource FROM marks UNION SELECT node, resource FROM uses
), steps AS (
    SELECT *, max(if(added, seq, NULL)) OVER (PARTITION BY node, resource ORDER BY seq) AS node_seq
    FROM (
        SELECT seq, time, node, resource, added, becomes, 0 AS change,
            if(declares IS NULL, NULL, coalesce(declares[resource], 0)) AS declared
        FROM marks JOIN kinds USING (node)
        UNION ALL BY NAME
        FROM uses
    )
), levels AS (
    SELECT seq, time, node, resource, node_seq, arg_max(becomes, seq) OVER so_far AS state,
        CASE state WHEN 'active' THEN arg_max(declared, seq) OVER so_far
            WHEN 'draining' THEN sum(change) OVER so_far ELSE 0 END AS capacity
    FROM steps
    WINDOW so_far AS (PARTITION BY node_seq, resource ORDER BY seq)
)
SELECT seq, time, node, resource, capacity,
    capacity - lag(capacity, 1, 0) OVER (PARTITION BY node_seq, resource ORDER BY seq) AS change, state, node_seq
FROM levels
QUALIFY change <> 0
