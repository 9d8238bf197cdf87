-- One row per two logs of one cluster: they share a job, or name the same cluster.
WITH named AS (
    SELECT DISTINCT log, cluster FROM overlap.copies
)
SELECT log, other_log FROM overlap.pairs WHERE same
UNION
SELECT a.log, b.log FROM named AS a JOIN named AS b ON a.cluster = b.cluster AND a.log <> b.log
