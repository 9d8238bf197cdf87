-- One row per life of a node, as it was last described.
--   node: its name
--   resources: its declared capacity
--   labels: its labels
--   taints: its taints
--   state: `active`, `draining` or `left`
--   cordoned: whether it is
--   added_at: when it joined
--   left_at: when it left
--   left_reason: the `reason` of its `NodeLeft`
--   node_seq: the seq of its `NodeAdded`
--   left_seq: the seq of its `NodeLeft`
WITH story AS (
    SELECT seq, time, type, node, resources, reason, machine,
        max(if(type = 'NodeAdded', seq, NULL)) OVER (PARTITION BY node ORDER BY seq) AS node_seq
    FROM events
    WHERE type IN ('NodeAdded', 'NodeUpdated', 'NodeCordoned', 'NodeUncordoned', 'NodeDecommissionRequested',
        'NodeRecommissioned', 'NodeLeft')
)
SELECT node, arg_max(resources, seq) AS resources,
    coalesce(arg_max(machine.labels, seq), MAP {}) AS labels, coalesce(arg_max(machine.taints, seq), []) AS taints,
    arg_max(CASE type WHEN 'NodeAdded' THEN 'active' WHEN 'NodeRecommissioned' THEN 'active'
        WHEN 'NodeDecommissionRequested' THEN 'draining' WHEN 'NodeLeft' THEN 'left' END, seq) AS state,
    arg_max(CASE type WHEN 'NodeAdded' THEN coalesce(machine.cordoned, false) WHEN 'NodeCordoned' THEN true
        WHEN 'NodeUncordoned' THEN false END, seq) AS cordoned,
    min(time) AS added_at, min(time) FILTER (type = 'NodeLeft') AS left_at,
    min(reason) FILTER (type = 'NodeLeft') AS left_reason, node_seq, min(seq) FILTER (type = 'NodeLeft') AS left_seq
FROM story
GROUP BY node, node_seq
