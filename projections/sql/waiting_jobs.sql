-- One row per application that waited, in the shape of waiting_asks.sql. It waits from its submission until it is
-- first Running, but not while it is Completing, when it asks for nothing. A Slurm job waits from when it became
-- eligible, which is when its first ask was made.
WITH own_asks AS (
    SELECT log_name, app_seq, min(ask_seq) AS ask_seq, min(asked_at) FILTER (resumed IS NULL) AS eligible_at,
        arg_min(reason IN ('restored', 'external') OR resumed IS NOT NULL, decided_seq) FILTER (outcome = 'placed') AS ran_before
    FROM asks LEFT JOIN resumed USING (log_name, ask_seq)
    GROUP BY ALL
), changes AS (
    SELECT changed.log_name, app_seq, seq, time, changed.state, lead(time) OVER life AS until,
        bool_or(changed.state = 'Running') OVER life AS has_run
    FROM (
        SELECT log_name, app, seq, time, state FROM ({events})
        WHERE type = 'AppStateChanged' AND state <> 'Completed' AND epoch_ms(time) < $before_ms
    ) AS changed
    ASOF JOIN applications ON changed.log_name = applications.log_name AND changed.app = applications.app AND seq > app_seq
    WINDOW life AS (PARTITION BY changed.log_name, app_seq ORDER BY seq)
), course AS (
    SELECT log_name, app_seq, min(seq) FILTER (has_run) AS running_seq,
        sum(epoch_ms(until) - epoch_ms(time)) FILTER (state = 'Completing' AND NOT has_run)::BIGINT AS idle_ms,
        any_value(time) FILTER (state = 'Completing' AND NOT has_run AND until IS NULL) AS gave_up_at
    FROM changes
    GROUP BY ALL
), found_in_gap AS (
    SELECT log_name, seq AS app_seq, true AS found_in_gap
    FROM (SELECT log_name, seq, time FROM ({events}) WHERE type = 'AppAccepted' AND inferred)
    SEMI JOIN (SELECT log_name, time FROM ({events}) WHERE type IN ('Gap', 'Discrepancy')) USING (log_name, time)
)
SELECT log_name, app, app_seq, coalesce(ask_seq, app_seq + 1) AS ask_seq, queue, "user", false AS placeholder,
    if(tags['slurm/run'] IS NULL, accepted_at, eligible_at) AS asked_at,
    coalesce(gave_up_at, started_at, ended_at) AS decided_at, coalesce(running_seq, end_seq) AS decided_seq,
    CASE WHEN gave_up_at IS NOT NULL THEN 'withdrawn' WHEN started_at IS NOT NULL THEN 'placed'
        WHEN ended_at IS NOT NULL THEN 'withdrawn' ELSE 'waiting' END AS outcome,
    coalesce(idle_ms, 0) AS idle_ms
FROM applications
LEFT JOIN own_asks USING (log_name, app_seq) LEFT JOIN course USING (log_name, app_seq)
LEFT JOIN found_in_gap USING (log_name, app_seq) LEFT JOIN found_late USING (log_name, ask_seq)
-- One that an import found after a gap may have run in it, unless it was found waiting for an ask.
WHERE ran_before IS NOT TRUE AND (found_in_gap IS NULL OR (unseen_ms IS NOT NULL AND started_at IS DISTINCT FROM accepted_at))
