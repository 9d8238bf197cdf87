-- One row per node with $search in its name that had left by $seq and was not back, the latest to leave first.
SELECT count(*) OVER (), node
FROM node_stays
WHERE node_seq <= $seq AND contains(lower(node), lower($search))
GROUP BY node
HAVING bool_and(coalesce(left_seq <= $seq, false))
ORDER BY max(left_seq) DESC
LIMIT $limit OFFSET $offset
