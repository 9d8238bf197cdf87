-- What a node is from each event about it on. `status` is active, draining, stopping or gone.
CREATE OR REPLACE MACRO standing_of_nodes() AS TABLE
WITH told AS (
    SELECT seq, time, type, node, reason, resources, machine,
        CASE type WHEN 'NodeAdded' THEN 'active' WHEN 'NodeRecommissioned' THEN 'active'
            WHEN 'NodeDecommissionRequested' THEN 'draining' WHEN 'NodeRemoved' THEN 'stopping'
            WHEN 'NodeLeft' THEN 'gone' END AS status
    FROM events
    WHERE type IN ('NodeAdded', 'NodeUpdated', 'NodeCordoned', 'NodeUncordoned', 'NodeDecommissionRequested',
        'NodeRecommissioned', 'NodeRemoved', 'NodeLeft')
), filled AS (
    SELECT seq, time, type, node, reason, machine.timeout_s, resources IS NOT NULL AS sized,
        max(if(type = 'NodeAdded', seq, NULL)) OVER so_far AS node_seq,
        last_value(status IGNORE NULLS) OVER so_far AS status,
        last_value(resources IGNORE NULLS) OVER so_far AS declared,
        last_value(CASE type WHEN 'NodeAdded' THEN coalesce(machine.cordoned, false) WHEN 'NodeCordoned' THEN true
            WHEN 'NodeUncordoned' THEN false END IGNORE NULLS) OVER so_far AS cordoned,
        last_value(coalesce(machine.labels, if(type = 'NodeAdded', MAP {}, NULL)) IGNORE NULLS) OVER so_far AS labels,
        last_value(coalesce(machine.taints, if(type = 'NodeAdded', [], NULL)) IGNORE NULLS) OVER so_far AS taints
    FROM told
    WINDOW so_far AS (PARTITION BY node ORDER BY seq ROWS UNBOUNDED PRECEDING)
), compared AS (
    SELECT *, lag(status, 1, 'gone') OVER (PARTITION BY node ORDER BY seq) AS old_status FROM filled
)
-- A repeated request keeps the drain's start.
SELECT *, max(time) FILTER (status = 'draining' AND old_status <> 'draining')
    OVER (PARTITION BY node ORDER BY seq ROWS UNBOUNDED PRECEDING) AS drain_started_at
FROM compared
