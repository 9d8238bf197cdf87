-- One row per state that an application was in, from `seq` up to `until_seq`, with the time that it had spent before.
WITH lives AS MATERIALIZED (
    SELECT app, app_seq, queue, "user", gang_total IS NOT NULL AND cardinality(gang_total) > 0 AS is_gang,
        epoch_ms(accepted_at) AS accepted_ms, end_seq, tags['slurm/run'] IS NOT NULL AS is_slurm
    FROM applications
), changes AS (
    SELECT app, seq, epoch_ms(time) AS since_ms, coalesce(inferred, false) AS inferred,
        CASE type WHEN 'AppAccepted' THEN 'New' WHEN 'AppLeft' THEN 'Removed' ELSE state END AS state
    FROM events
    WHERE type IN ('AppAccepted', 'AppStateChanged', 'AppLeft')
), steps AS (
    SELECT lives.*, seq, state, since_ms, lead(seq, 1, 9223372036854775807) OVER life AS until_seq,
        lead(since_ms) OVER life - since_ms AS length_ms, bool_or(state = 'Running') OVER life AS has_run,
        coalesce(lag(state) OVER life = 'Running', false) AS ends_a_run, first_value(inferred) OVER life AS found_late,
        inferred, count_if(state = 'Running') OVER life AS runs,
        -- A checkpoint keeps only the first and the last time that an application entered each state.
        seq <= $start_seq AND row_number() OVER (PARTITION BY app_seq, state ORDER BY seq) > 1 AS follows_lost_steps
    FROM changes ASOF JOIN lives ON changes.app = lives.app AND changes.seq >= lives.app_seq
    WINDOW life AS (PARTITION BY app_seq ORDER BY seq)
), sorted AS (
    SELECT *, NOT has_run AND state <> 'Completing' AND NOT coalesce(end_seq <= seq, false) AS is_waiting,
        NOT has_run OR (runs = 1 AND state = 'Running') AS bounds_the_wait, job_waits.app_seq IS NOT NULL AS is_counted,
        bool_or(follows_lost_steps AND state = 'Running') OVER (PARTITION BY app_seq) AS lost_runs
    FROM steps LEFT JOIN job_waits USING (app_seq)
)
SELECT app, app_seq, queue, "user", is_gang, is_slurm, accepted_ms, end_seq, seq, until_seq, state, since_ms, has_run,
    is_waiting, NOT is_counted AND (has_run OR found_late) AS began_unseen,
    -- A wait may begin before the acceptance or after it. A Slurm job that never became eligible has no such time.
    accepted_ms - if(is_counted, began_ms, accepted_ms)
        + coalesce(sum(length_ms) FILTER (is_waiting) OVER earlier, 0)::BIGINT AS waited_before_ms,
    -- If runs were lost, so may be the end of the first.
    coalesce(sum(length_ms) FILTER (state = 'Running' AND NOT (lost_runs AND runs = 1)) OVER earlier, 0)::BIGINT
        AS ran_before_ms,
    -- What an import infers of a Slurm job's start is its nodes, not the time.
    bool_or(bounds_the_wait AND (inferred AND NOT is_slurm OR follows_lost_steps)) OVER life AS wait_inferred,
    bool_or(inferred AND (ends_a_run OR state = 'Running' AND NOT is_slurm)) OVER life AS run_inferred,
    lost_runs
FROM sorted
WINDOW life AS (PARTITION BY app_seq ORDER BY seq), earlier AS (life ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
