-- One row per application accepted by $seq that passes the filters, as it stood then.
WITH counted AS (
    SELECT app_seq, count_if(NOT coalesce(decided_seq <= $seq, false)) AS pending, count(*) - pending AS placed
    FROM ask_lives
    WHERE ask_seq <= $seq AND NOT coalesce(if(outcome = 'withdrawn', decided_seq, end_seq) <= $seq, false)
    GROUP BY app_seq
), holds AS (
    SELECT app_seq, count(*) AS held, list_sort(list(DISTINCT held))[:3] AS held_for
    FROM ask_holds
    WHERE seq <= $seq AND $seq < until_seq
    GROUP BY app_seq
), planned AS (
    SELECT app, plan FROM plan_steps WHERE seq <= $seq AND $seq < until_seq
), standing AS (
    SELECT app_steps.app, app_seq, queue, "user", is_gang, state, accepted_ms,
        if(end_seq <= $seq, end_seq, NULL) AS ended_seq,
        if(began_unseen, NULL, greatest(waited_before_ms + if(is_waiting, $time_ms - since_ms, 0), 0)) AS waited_ms,
        if(has_run, ran_before_ms + if(state = 'Running', $time_ms - since_ms, 0), NULL) AS ran_ms,
        is_waiting, wait_inferred, run_inferred, began_unseen OR lost_runs AS ran_longer,
        coalesce(pending, 0) AS pending, coalesce(placed, 0) AS placed, coalesce(held, 0) AS held,
        coalesce(held_for, []) AS held_for, if(ended_seq IS NULL, plan, NULL) AS plan
    FROM app_steps
    LEFT JOIN counted USING (app_seq) LEFT JOIN holds USING (app_seq) LEFT JOIN planned USING (app)
    WHERE seq <= $seq AND $seq < until_seq
        AND ($search IS NULL OR contains(lower(app), lower($search)) OR contains(lower("user"), lower($search))
            -- A part of a key, such as a pod's name, finds its application.
            OR app_seq IN (SELECT app_seq FROM ask_lives
                WHERE contains(lower(key), lower($search)) AND ask_seq <= $seq))
        AND ($app_seq IS NULL OR app_seq = $app_seq)
)
SELECT count(*) OVER () AS total, *
FROM standing
WHERE ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
    AND CASE $state WHEN 'all' THEN true WHEN 'live' THEN ended_seq IS NULL WHEN 'waiting' THEN pending > 0
        WHEN 'held' THEN held > 0 WHEN 'planned' THEN plan IS NOT NULL ELSE lower(state) = $state END
ORDER BY if($by_wait, waited_ms, 0) DESC NULLS LAST, app_seq DESC
LIMIT $limit OFFSET $offset
