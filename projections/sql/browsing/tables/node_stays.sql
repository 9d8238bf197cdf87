-- One row for each time that a node joined. For one that left, `request_seq` removed it or began its last drain, and
-- `last_seq` is the last event before anything on it was ended for its leaving.
WITH ends AS (
    SELECT seq AS left_seq, cause_seq FROM events WHERE type = 'NodeLeft'
), signs AS (
    SELECT node_seq,
        max(seq) FILTER (type IN ('NodeRemoved', 'NodeDecommissionRequested')) AS request_seq,
        min(seq) FILTER (type = 'Released') AS first_loss_seq
    FROM (
        SELECT seq, type, node
        FROM events
        WHERE type IN ('NodeRemoved', 'NodeDecommissionRequested')
            OR (type = 'Released' AND detail IN ('node-removed', 'drain-timeout'))
    ) told
    ASOF JOIN (SELECT node, seq AS node_seq FROM events WHERE type = 'NodeAdded') joined
        ON told.node = joined.node AND told.seq > joined.node_seq
    GROUP BY node_seq
)
SELECT node, node_seq, resources, labels, taints, left_seq, epoch_ms(left_at) AS left_ms, left_reason, request_seq,
    greatest(least(cause_seq, first_loss_seq, left_seq) - 1, node_seq) AS last_seq
FROM nodes LEFT JOIN ends USING (left_seq) LEFT JOIN signs USING (node_seq)
