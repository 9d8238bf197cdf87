-- The cluster's capacity in one resource from each change on. It is root's max.
SELECT seq, resource, sum(sum(change)) OVER (PARTITION BY resource ORDER BY seq) AS capacity
FROM node_capacity
GROUP BY seq, resource
