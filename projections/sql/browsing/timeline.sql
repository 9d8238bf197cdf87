-- One row per ask that an application had made by $seq, with only what was known then.
-- A real ask follows its placeholder.
WITH asked AS MATERIALIZED (
    FROM ask_lives WHERE app_seq = $app_seq AND ask_seq <= $seq
), swapped AS (
    SELECT real_seq AS ask_seq, arg_max(placeholder_seq, start_seq) AS placeholder_seq,
        list({
            'placeholder': placeholder_key, 'start_seq': start_seq, 'started_ms': started_ms,
            'ended_ms': if(end_seq <= $seq, ended_ms, NULL), 'outcome': if(end_seq <= $seq, outcome, 'open'),
            'end_seq': if(end_seq <= $seq, end_seq, NULL), 'end_reason': if(end_seq <= $seq, end_reason, NULL)
        } ORDER BY start_seq) AS swaps
    FROM swaps
    WHERE start_seq BETWEEN $app_seq AND $seq AND real_seq IN (SELECT ask_seq FROM asked)
    GROUP BY real_seq
), demanded AS (
    SELECT ask_seq, arg_max(ask_demands, seq) AS demands
    FROM ask_demands SEMI JOIN asked USING (ask_seq)
    WHERE seq <= $seq
    GROUP BY ask_seq
), guessed AS (
    -- What an import infers of a Slurm job's start is its nodes, not the time.
    SELECT ask_seq, bool_or(type <> 'Released' AND NOT is_slurm) AS wait_inferred,
        bool_or(type = 'Released' OR type = 'Allocated' AND NOT is_slurm) AS run_inferred
    FROM inferred_steps SEMI JOIN asked USING (ask_seq), (SELECT is_slurm FROM app_steps WHERE seq = $app_seq)
    WHERE seq <= $seq
    GROUP BY ask_seq
)
SELECT count(*) OVER () AS total, key, ask_seq, placeholder, task_group, resources, asked_ms,
    if(decided_seq <= $seq, outcome, 'waiting') AS outcome,
    if(decided_seq <= $seq, decided_seq, NULL) AS decided_seq, if(decided_seq <= $seq, decided_ms, NULL) AS decided_ms,
    if(decided_seq <= $seq, node, NULL) AS node,
    if(end_seq <= $seq, ended_ms, NULL) AS ended_ms, if(end_seq <= $seq, end_reason, NULL) AS end_reason,
    if(end_seq <= $seq, end_detail, NULL) AS end_detail,
    -- Work that was reported as running had waited, and had begun to run, before the log knew of it.
    coalesce(decided_seq <= $seq AND reason = 'restored', false) AS ran_longer,
    if(ran_longer, NULL, if(decided_seq <= $seq, decided_ms, $time_ms) - coalesce(began_ms, asked_ms)) AS waited_ms,
    if(decided_seq <= $seq AND outcome = 'placed', if(end_seq <= $seq, ended_ms, $time_ms) - decided_ms, NULL)
        AS ran_ms,
    coalesce(wait_inferred, false) AS wait_inferred, coalesce(run_inferred, false) AS run_inferred,
    coalesce(swaps, []) AS swaps, demands
FROM asked LEFT JOIN swapped USING (ask_seq) LEFT JOIN demanded USING (ask_seq)
LEFT JOIN guessed USING (ask_seq) LEFT JOIN (FROM ask_waits WHERE app_seq = $app_seq) USING (app_seq, ask_seq)
ORDER BY coalesce(placeholder_seq, ask_seq), NOT placeholder, ask_seq
LIMIT $limit OFFSET $offset
