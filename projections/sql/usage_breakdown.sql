-- One row per key and resource: what real work, placeholders and preempted work held, in stored units times ms.
-- A holder is a row's queue, user, app, node, resource and kind. Its level is cut at each midnight, and where its own
-- group, tags or labels change. Changes are summed by the day before any sort, unless their holder has such a cut.
WITH tagged AS (
    SELECT app, app_seq, list_transform($tags::VARCHAR[], lambda tag: tags[tag]) AS tags FROM applications WHERE $by_tag
), charges AS MATERIALIZED (
    -- A name's first value holds from the beginning: nothing ran under that name before.
    SELECT app, charged_group, tags, if(lag(seq) OVER by_app IS NULL, -1, epoch_ms(time)) AS since_ms, seq
    FROM (
        SELECT seq, time, events.app, if($by_group, charged_group, NULL) AS charged_group, tagged.tags
        FROM events ASOF LEFT JOIN tagged ON events.app = tagged.app AND seq >= app_seq
        WHERE $by_charge AND type IN ('AppAccepted', 'GroupCharged')
    )
    WINDOW by_app AS (PARTITION BY app ORDER BY seq)
    QUALIFY since_ms = -1 OR charged_group IS DISTINCT FROM lag(charged_group) OVER by_app
        OR tags IS DISTINCT FROM lag(tags) OVER by_app
), labellings AS MATERIALIZED (
    SELECT node, labels, if(lag(seq) OVER by_node IS NULL, -1, epoch_ms(time)) AS since_ms, seq
    FROM (
        SELECT seq, time, node, list_transform($labels::VARCHAR[], lambda label: machine.labels[label]) AS labels
        FROM events
        WHERE $by_label AND type IN ('NodeAdded', 'NodeUpdated') AND (type = 'NodeAdded' OR machine.labels IS NOT NULL)
    )
    WINDOW by_node AS (PARTITION BY node ORDER BY seq)
    QUALIFY since_ms = -1 OR labels IS DISTINCT FROM lag(labels) OVER by_node
), regrouped AS MATERIALIZED (
    SELECT app, since_ms FROM charges WHERE since_ms > $start_ms AND since_ms < $end_ms
), relabelled AS MATERIALIZED (
    SELECT node, since_ms FROM labellings WHERE since_ms > $start_ms AND since_ms < $end_ms
), days AS MATERIALIZED (
    SELECT *, row_number() OVER by_time AS period, lead(dawn_ms, 1, $end_ms) OVER by_time AS dusk_ms
    FROM (SELECT unnest($midnights::BIGINT[]) AS dawn_ms, unnest($days::VARCHAR[]) AS day)
    WINDOW by_time AS (ORDER BY dawn_ms)
), slots AS (
    -- A time finds its day by a hash join on the day in UTC, which is much faster than an ASOF join.
    SELECT period, dawn_ms, dusk_ms, unnest(range(dawn_ms // 86400000, dusk_ms // 86400000 + 1)) AS slot FROM days
), preempted AS (
    SELECT ask_seq FROM events WHERE type = 'Released' AND reason = 'PREEMPTED_BY_SCHEDULER' AND NOT placeholder
), changes AS (
    SELECT if($by_queue, queue, NULL) AS queue, if($by_user, "user", NULL) AS "user",
        if($by_app OR $by_charge, app, NULL) AS app, if($by_node OR $by_label, node, NULL) AS node,
        resource, placeholder, ask_seq IN (FROM preempted) AS preempted, change,
        greatest(epoch_ms(time), $start_ms) AS time_ms,
        ($by_charge AND app IN (SELECT app FROM regrouped)) OR ($by_label AND node IN (SELECT node FROM relabelled)) AS cut
    FROM allocation_changes
    WHERE time < epoch_ms($end_ms::BIGINT) AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
), sums AS MATERIALIZED (
    -- `early` is how much too much it is to count the changes from `since_ms` on.
    SELECT queue, "user", app, node, resource, placeholder, preempted, cut, period, since_ms,
        sum(change) AS change, sum(change::HUGEINT * (time_ms - since_ms)) AS early
    FROM (
        SELECT *, if(cut, time_ms, dawn_ms) AS since_ms
        FROM changes JOIN slots ON time_ms // 86400000 = slot AND time_ms >= dawn_ms AND time_ms < dusk_ms
    )
    GROUP BY ALL
), lives AS MATERIALIZED (
    SELECT queue, "user", app, node, resource, placeholder, preempted,
        min(since_ms) AS first_ms, if(sum(change) = 0, max(since_ms), $end_ms) AS last_ms
    FROM sums
    WHERE cut
    GROUP BY ALL
), cuts AS (
    SELECT * EXCLUDE (first_ms, last_ms, slot, dawn_ms, dusk_ms), 0 AS change, 0 AS early
    FROM (
        FROM lives JOIN regrouped USING (app) WHERE since_ms > first_ms AND since_ms < last_ms
        UNION ALL
        FROM lives JOIN relabelled USING (node) WHERE since_ms > first_ms AND since_ms < last_ms
    ) JOIN slots ON since_ms // 86400000 = slot AND since_ms >= dawn_ms AND since_ms < dusk_ms
), levels AS (
    SELECT *, sum(change) OVER so_far AS level, lead(since_ms, 1, $end_ms) OVER so_far AS until_ms,
        lead(period, 1, len($days::VARCHAR[])) OVER so_far AS last_period
    FROM (FROM sums UNION ALL BY NAME FROM cuts)
    WINDOW so_far AS (PARTITION BY queue, "user", app, node, resource, placeholder, preempted ORDER BY since_ms)
), held AS (
    SELECT spread.*, day,
        level * (least(until_ms, dusk_ms) - greatest(since_ms, dawn_ms)) - if(covered = spread.period, early, 0) AS amount_ms
    FROM (SELECT *, unnest(range(period, if(level = 0, period, last_period) + 1)) AS covered FROM levels) AS spread
    JOIN days ON days.period = covered
)
SELECT list_select(
        [queue, "user", charged_group, held.app, day, day[:7], $log] || list_resize(coalesce(tags, []), len($tags::VARCHAR[]))
        || [held.node] || coalesce(labels, []), $key
    ) AS key,
    resource, sum(if(placeholder, 0, amount_ms)), sum(if(placeholder, amount_ms, 0)), sum(if(preempted, amount_ms, 0))
FROM held
ASOF LEFT JOIN (
    SELECT app, since_ms, arg_max_null(charged_group, seq) AS charged_group, arg_max(tags, seq) AS tags
    FROM charges GROUP BY ALL
) AS charge
    ON held.app = charge.app AND held.since_ms >= charge.since_ms
ASOF LEFT JOIN (SELECT node, since_ms, arg_max(labels, seq) AS labels FROM labellings GROUP BY ALL) AS labelling
    ON held.node = labelling.node AND held.since_ms >= labelling.since_ms
WHERE amount_ms <> 0
GROUP BY ALL
ORDER BY key, resource
