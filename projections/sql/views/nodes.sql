-- One row for each time that a node joined the cluster, with its latest settings.
--   node: its name
--   resources: its declared capacity
--   labels: its labels
--   taints: its taints
--   state: `active`, `draining` or `left`
--   cordoned: whether it is cordoned
--   added_at: when it joined
--   left_at: when it left
--   left_reason: the `reason` of its `NodeLeft`
--   node_seq: the seq of its `NodeAdded`
--   left_seq: the seq of its `NodeLeft`
SELECT node, arg_max(declared, seq) AS resources,
    coalesce(arg_max(labels, seq), MAP {}) AS labels, coalesce(arg_max(taints, seq), []) AS taints,
    arg_max(if(status = 'gone', 'left', status), seq) FILTER (status <> 'stopping') AS state,
    arg_max(cordoned, seq) AS cordoned, min(time) AS added_at, min(time) FILTER (type = 'NodeLeft') AS left_at,
    min(reason) FILTER (type = 'NodeLeft') AS left_reason, node_seq, min(seq) FILTER (type = 'NodeLeft') AS left_seq
FROM standing_of_nodes()
GROUP BY node, node_seq
