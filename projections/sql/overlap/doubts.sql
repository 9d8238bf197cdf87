-- At most one row: a job that two logs hold in a way that no total can be sure of, and the kind of doubt.
WITH numbered AS (
    SELECT copy, shared FROM overlap.members
)
SELECT 'collision' AS kind, job, log, other_log
FROM overlap.pairs LEFT JOIN numbered AS own USING (copy) LEFT JOIN numbered AS theirs ON theirs.copy = other
WHERE log < other_log AND NOT coalesce(own.shared = theirs.shared, false)
    -- The runs of a resized job overlap in an older import. That is harmless if each has its match.
    AND NOT (own.shared IS NOT NULL AND theirs.shared IS NOT NULL AND NOT same)
UNION ALL
SELECT 'cluster', min(job), min(log) FILTER (cluster IS NULL), max(log) FILTER (cluster IS NOT NULL)
FROM overlap.members
GROUP BY shared
HAVING count(DISTINCT cluster) > 1
UNION ALL
SELECT 'suspension', job, earlier_log, log FROM overlap.shares WHERE counts AND start_ms < from_ms AND any_paused
ORDER BY ALL
LIMIT 1
