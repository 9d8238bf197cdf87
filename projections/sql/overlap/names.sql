-- Each import numbers a Slurm job's runs for itself. This numbers them over all logs, and keeps the names that change.
CREATE OR REPLACE TABLE overlap.renamed AS
WITH runs AS (
    SELECT own.log, own.app, own.job, coalesce(shared, own.rowid) AS id,
        max(own.cluster) OVER run AS cluster, min(own.accepted_ms) OVER run AS accepted_ms,
        min(own.start_ms) OVER run AS start_ms, min(own.location) OVER run AS location, min(own.app_seq) OVER run AS app_seq
    FROM overlap.copies AS own LEFT JOIN overlap.members ON copy = own.rowid
    WHERE own.slurm
    WINDOW run AS (PARTITION BY coalesce(shared, own.rowid))
), placed AS (
    -- A run that names no cluster is on the job's only one.
    SELECT * REPLACE (coalesce(cluster, if(min(cluster) OVER jobs = max(cluster) OVER jobs, min(cluster) OVER jobs, NULL)) AS cluster)
    FROM runs
    WINDOW jobs AS (PARTITION BY job)
), numbered AS (
    SELECT log, app, job, min(log) OVER jobs <> max(log) OVER jobs AS several,
        dense_rank() OVER (jobs ORDER BY accepted_ms, start_ms NULLS LAST, location, app_seq, id) AS number
    FROM placed
    WINDOW jobs AS (PARTITION BY job, cluster)
)
SELECT log, app, if(number = 1, job, job || '.' || number) AS name FROM numbered WHERE several AND name <> app
