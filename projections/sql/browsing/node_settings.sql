-- One row if the node $name was in the cluster after $seq.
SELECT if(status = 'draining', 'decommissioning', status) AS state, cordoned, is_draining, declared, labels, taints
FROM node_steps
WHERE node = $name AND seq <= $seq AND $seq < until_seq
