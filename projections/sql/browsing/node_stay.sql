-- One row: the last stay of a node that had ended by $seq, the stay that it was then in, and its next one.
SELECT arg_max(node_stays, node_seq) FILTER (left_seq <= $seq),
    max(node_seq) FILTER (node_seq <= $seq AND coalesce(left_seq > $seq, true)),
    min(node_seq) FILTER (node_seq > $seq)
FROM node_stays
WHERE node = $name
