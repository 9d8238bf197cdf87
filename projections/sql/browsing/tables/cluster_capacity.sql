-- One row per change of the cluster's capacity in one resource.
SELECT seq, epoch_ms(time) AS time_ms, resource, sum(change) OVER (PARTITION BY resource ORDER BY seq) AS amount
FROM node_capacity
