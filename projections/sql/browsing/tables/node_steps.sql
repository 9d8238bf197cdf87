-- One row per change of a node in the cluster: what it is from `seq` up to `until_seq`.
SELECT node, seq, lead(seq, 1, 9223372036854775807) OVER stay AS until_seq, status, cordoned, declared, labels, taints,
    last_value(nullif(status, 'stopping') IGNORE NULLS) OVER stay = 'draining' AS is_draining
FROM standing_of_nodes()
WINDOW stay AS (PARTITION BY node ORDER BY seq ROWS UNBOUNDED PRECEDING)
QUALIFY status <> 'gone'
