-- title: Every decision about an ask gives its own application, queue, user, task group, node and current size.
-- uses: ask_records
WITH compared AS NOT MATERIALIZED (
    SELECT e.seq, e.type, e.ask_seq, ask.key, ask.resized, ask.placed_seq, ask.resources AS submitted,
        if(e.type = 'Resized', e.amounts.old_resources, e.resources) AS stated,
        CASE
            WHEN e.app IS DISTINCT FROM ask.app THEN concat('application ', e.app, ', not ', ask.app)
            WHEN e.key IS DISTINCT FROM ask.key THEN concat('key ', e.key, ', not ', ask.key)
            WHEN e.queue IS DISTINCT FROM ask.queue THEN concat('queue ', e.queue, ', not ', ask.queue)
            WHEN e."user" <> ask."user" THEN concat('user ', e."user", ', not ', ask."user")
            WHEN (e."user" IS NOT NULL OR e.type LIKE 'Replacement%') AND e.task_group IS DISTINCT FROM ask.task_group
                THEN concat('task group ', coalesce(e.task_group, 'none'), ', not ', coalesce(ask.task_group, 'none'))
            WHEN e."user" IS NOT NULL AND e.placeholder <> ask.placeholder
                THEN concat('placeholder ', e.placeholder, ', not ', ask.placeholder)
            WHEN e.type IN ('Released', 'ReleaseRequested', 'Resized') AND e.seq > ask.placed_seq
                AND e.node IS DISTINCT FROM ask.node THEN concat('node ', coalesce(e.node, 'none'), ', not ', ask.node)
            WHEN e.type = 'Resized' AND e.node IS NOT NULL AND coalesce(e.seq < ask.placed_seq, true)
                THEN concat('node ', e.node, ', though it is on none')
        END AS difference
    FROM events AS e JOIN ask_records AS ask ON e.ask_seq = ask.ask_seq
    WHERE e.type NOT IN ('AskSubmitted', 'ReleaseReported')
), suspects AS (
    FROM compared WHERE difference IS NOT NULL OR resized OR stated <> submitted
), resizes AS (
    SELECT seq AS resize_seq, ask_seq, resources FROM events WHERE type = 'Resized'
), sized AS (
    SELECT suspects.*, resize_seq, coalesce(resizes.resources, submitted) AS size
    FROM suspects ASOF LEFT JOIN resizes ON suspects.ask_seq = resizes.ask_seq AND seq > resize_seq
)
SELECT seq,
    concat(type, ' gives ask ', key, ' the ', coalesce(difference, concat('size ', stated, ', not ', size)), '.')
        AS message,
    [ask_seq, resize_seq, CASE WHEN placed_seq < seq THEN placed_seq END] AS evidence, 'fault' AS kind
FROM sized
WHERE difference IS NOT NULL OR list_sort(map_entries(stated)) <> list_sort(map_entries(size))
