-- One row per file to write: the seq of the commit that ends it.
SELECT max(seq) AS last
FROM events
WHERE type = 'CycleCommitted' AND seq > $after
GROUP BY (seq - $after - 1) // $size
ORDER BY last
