-- One row per change of one node's capacity in one resource. While a node drains, its capacity is what is in use.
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
