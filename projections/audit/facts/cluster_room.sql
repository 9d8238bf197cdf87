-- uses: node_room
-- The cluster's capacity in one resource from each change on. It is root's max.
WITH moved AS (
    SELECT seq, resource, capacity - lag(capacity, 1, 0) OVER (PARTITION BY node, resource ORDER BY seq, change) AS step
    FROM node_room
    WHERE restated OR draining
)
SELECT seq, resource, sum(sum(step)) OVER (PARTITION BY resource ORDER BY seq) AS capacity
FROM moved
WHERE step <> 0
GROUP BY seq, resource
