-- One row per change of one node's capacity in one resource. A draining node's capacity is what is in use there,
-- foreign work and incoming swaps included. That of a node that has left is 0.
--   seq: the event that changed it
--   time: when
--   node: the node
--   resource: the resource type
--   capacity: the capacity after it
--   change: the difference
--   state: the node's state then: `active`, `draining` or `left`
--   node_seq: the seq of the node's `NodeAdded`
WITH changed AS (
    SELECT seq, node, resource, capacity,
        capacity - lag(capacity, 1, 0) OVER (PARTITION BY node, resource ORDER BY seq, change) AS step
    FROM room_of_nodes(false)
    WHERE restated OR draining
    QUALIFY step <> 0
), standing AS (
    SELECT seq, node, node_seq, if(status = 'gone', 'left', status) AS state
    FROM standing_of_nodes()
    WHERE status <> 'stopping'
)
SELECT seq, time, node, resource, capacity, step AS change, state, node_seq
FROM changed
ASOF JOIN standing USING (node, seq)
JOIN (SELECT seq, time FROM events) USING (seq)
