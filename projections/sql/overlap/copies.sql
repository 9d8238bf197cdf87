-- One row per application of one imported log, with what tells whether another log has it too. Times are in ms.
INSERT INTO overlap.copies
WITH lives AS (
    SELECT *, coalesce(len(list_filter(map_keys(tags), lambda tag: starts_with(tag, 'slurm/'))) > 0, false) AS slurm,
        lead(app_seq, 1, $last_seq + 1) OVER (PARTITION BY app ORDER BY app_seq) AS next_seq
    FROM applications
), steps AS (
    SELECT app_seq, type, epoch_ms(time) AS time_ms, node, resources
    FROM (FROM events WHERE type IN ('AskSubmitted', 'Allocated', 'Released')) AS steps
    ASOF JOIN lives ON steps.app = lives.app AND seq > app_seq
), held AS (
    SELECT app_seq, min(time_ms) FILTER (type = 'Allocated') AS start_ms,
        if(count_if(type = 'Allocated') = count_if(type = 'Released'), max(time_ms) FILTER (type = 'Released'), NULL) AS freed_ms,
        list(DISTINCT node) FILTER (type = 'Allocated') AS nodes,
        min(resources['vcore']) AS size,
        -- A start at a moment with no release is the first, or follows a suspension.
        count(DISTINCT time_ms) FILTER (type <> 'AskSubmitted') - count(DISTINCT time_ms) FILTER (type = 'Released') > 1 AS interrupted
    FROM steps
    GROUP BY app_seq
)
SELECT $log, app_seq, next_seq, app, slurm, tags['slurm/cluster'], tags['slurm/run'], tags['slurm/state'],
    -- The later runs of a requeued job are numbered by each import for itself.
    if(slurm, regexp_replace(app, '\.[0-9]+$', ''), app), "user", queue, size,
    epoch_ms(accepted_at), start_ms, coalesce(epoch_ms(ended_at), $last_ms) AS end_ms, ended_at IS NOT NULL,
    coalesce(interrupted OR freed_ms < end_ms, false),
    -- A trace's one made-up node says nothing of where a job ran.
    if(slurm, nodes, list_intersect(nodes, (SELECT list(node) FROM events WHERE type = 'NodeAdded' AND inferred IS NOT TRUE))),
    $last_ms, $location
FROM lives LEFT JOIN held USING (app_seq)
