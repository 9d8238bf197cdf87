-- At most one row: a Slurm job that two logs have at times which differ as two time zones do, and by how many hours.
-- Zones differ by quarters of an hour. A whole day is left out, since daily jobs of scrontab keep their id.
WITH runs AS (
    SELECT *, count(*) OVER (PARTITION BY log, job) AS runs, row_number() OVER (PARTITION BY log, job ORDER BY app_seq) AS number
    FROM overlap.copies
    WHERE slurm
), shifted AS (
    SELECT job, a.log, b.log AS other_log, runs, abs(b.accepted_ms - a.accepted_ms) / 3600000 AS hours
    FROM runs AS a JOIN runs AS b USING (job, "user", runs, number)
    WHERE a.log < b.log AND coalesce(a.cluster = b.cluster, true) AND a.run IS DISTINCT FROM coalesce(b.run, '')
        AND (b.accepted_ms - a.accepted_ms) % 900000 = 0 AND hours BETWEEN 0.25 AND 26 AND hours <> 24
        -- The clocks may change while a job waits or runs.
        AND ((a.start_ms IS NULL AND b.start_ms IS NULL) OR (a.start_ms <> b.start_ms
            AND abs(b.start_ms - b.accepted_ms - (a.start_ms - a.accepted_ms)) IN (0, 3600000)))
        AND if(a.ended AND b.ended,
            abs(b.end_ms - b.accepted_ms - (a.end_ms - a.accepted_ms)) IN (0, 3600000) AND coalesce(a.state = b.state, true),
            -- A requeued job is submitted again as it ends.
            NOT (a.ended AND a.end_ms = b.accepted_ms) AND NOT (b.ended AND b.end_ms = a.accepted_ms))
)
SELECT job, log, other_log, min(hours)
FROM shifted
GROUP BY job, log, other_log, runs
-- Every run must match, since some runs of a job that recurs may well be whole hours apart.
HAVING count(*) = runs
ORDER BY ALL
LIMIT 1
