-- Finds the runs that several logs hold, and gives each moment of such a run to one of them.

-- Applications of two logs that have one job's name, unless their clusters are known to differ.
CREATE OR REPLACE TABLE overlap.pairs AS
SELECT a.rowid AS copy, b.rowid AS other, a.log, b.log AS other_log, a.job,
    a."user" = b."user" AND coalesce(
        CASE WHEN a.slurm AND b.slurm
            -- An older import has no `run`, and only one of two exports may have named its cluster.
            THEN a.run = b.run
                OR (a.accepted_ms = b.accepted_ms AND (a.run IS NULL OR b.run IS NULL OR (a.cluster IS NULL) <> (b.cluster IS NULL)))
                -- A resize gives a job a new Submit while it runs, and an export may lack the row from before.
                OR (a.nodes && b.nodes AND (a.start_ms = b.start_ms
                    OR (a.start_ms < b.accepted_ms AND b.accepted_ms < a.end_ms)
                    OR (b.start_ms < a.accepted_ms AND a.accepted_ms < b.end_ms)))
            -- Traces all count their jobs, users and time from the same start, so every known fact must agree.
            ELSE a.accepted_ms = b.accepted_ms AND coalesce(a.start_ms = b.start_ms, NOT (a.ended AND b.ended) OR a.end_ms = b.end_ms)
                AND (NOT (a.ended AND b.ended) OR (a.end_ms = b.end_ms AND a.size IS NOT DISTINCT FROM b.size))
        END, false) AS same,
    coalesce(a.nodes && b.nodes AND if(a.slurm,
        a."user" = b."user" AND a.start_ms < b.end_ms AND b.start_ms < a.end_ms,
        -- A state dump is one instant, so what still runs at a log's end includes that end.
        a.start_ms < b.end_ms + (NOT b.ended)::INT AND b.start_ms < a.end_ms + (NOT a.ended)::INT), false) AS collide
FROM overlap.copies AS a JOIN overlap.copies AS b ON a.job = b.job AND a.log <> b.log
WHERE coalesce(a.cluster = b.cluster, true) AND (same OR collide);

-- Each copy of a shared run, with a number for that run. Two steps also join copies that only a third one links.
CREATE OR REPLACE TABLE overlap.members AS
WITH near AS (
    SELECT copy, least(copy, min(other)) AS shared FROM overlap.pairs WHERE same GROUP BY copy
), far AS (
    SELECT pairs.copy, least(pairs.copy, min(shared)) AS shared
    FROM overlap.pairs JOIN near ON near.copy = other
    WHERE same
    GROUP BY pairs.copy
)
SELECT copies.*, copy, shared FROM overlap.copies JOIN far ON copies.rowid = copy;

-- A log counts a run from where the logs that begin it earlier leave off. Of those that begin it together, the one
-- that knows the most comes first. The order in which the logs were given plays no part.
CREATE OR REPLACE TABLE overlap.shares AS
WITH spans AS (
    SELECT shared, log, min(job) AS job, min(start_ms) AS start_ms, max(end_ms) AS end_ms, bool_and(ended) AS ended,
        bool_or(paused) AS paused, bool_or(run IS NOT NULL) AS tagged, min(last_ms) AS last_ms, min(location) AS location,
        arg_max_null(state, app_seq) AS state
    FROM overlap.members
    GROUP BY shared, log
), ranked AS (
    SELECT *, max(end_ms) OVER earlier AS from_ms, arg_max(log, end_ms) OVER earlier AS earlier_log,
        paused OR bool_or(paused) OVER earlier AS any_paused,
        from_ms IS NULL OR (start_ms IS NOT NULL AND end_ms > from_ms) AS counts
    FROM spans
    WINDOW earlier AS (
        PARTITION BY shared ORDER BY start_ms NULLS LAST, end_ms DESC, ended DESC, tagged DESC, last_ms DESC, location
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
)
SELECT *, counts AND (end_ms < max(end_ms) FILTER (counts) OVER run
    -- A run that ended just as one window did has no time left in the next, but only that one knows of its end.
    OR (NOT ended AND coalesce(end_ms = max(end_ms) FILTER (ended) OVER run, false))) AS continued,
    arg_max_null(state, (end_ms, ended, last_ms, location)) OVER run AS last_state
FROM ranked
WINDOW run AS (PARTITION BY shared);

CREATE OR REPLACE TABLE overlap.changed AS
SELECT log, app, app_seq, next_seq, counts, from_ms, continued, shares.end_ms, last_state
FROM overlap.shares JOIN overlap.members USING (shared, log)
WHERE NOT counts OR continued OR from_ms IS NOT NULL
