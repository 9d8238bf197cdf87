-- One row per key and resource: what real work, placeholders and preempted work held, in stored units times ms.
-- The window is cut into periods in which no date, group or label changes, so that sums can be taken before any sort.
WITH charges AS MATERIALIZED (
    -- A name's first value holds from the beginning: nothing ran under that name before.
    SELECT app, charged_group, if(lag(seq) OVER by_app IS NULL, -1, epoch_ms(time)) AS since_ms, seq
    FROM events
    WHERE $by_group AND type IN ('AppAccepted', 'GroupCharged')
    WINDOW by_app AS (PARTITION BY app ORDER BY seq)
    QUALIFY since_ms = -1 OR charged_group IS DISTINCT FROM lag(charged_group) OVER by_app
), labellings AS MATERIALIZED (
    SELECT node, labels, if(lag(seq) OVER by_node IS NULL, -1, epoch_ms(time)) AS since_ms, seq
    FROM (
        SELECT seq, time, node, list_transform($labels::VARCHAR[], lambda label: machine.labels[label]) AS labels
        FROM events
        WHERE $by_label AND type IN ('NodeAdded', 'NodeUpdated') AND (type = 'NodeAdded' OR machine.labels IS NOT NULL)
    )
    WINDOW by_node AS (PARTITION BY node ORDER BY seq)
    QUALIFY since_ms = -1 OR labels IS DISTINCT FROM lag(labels) OVER by_node
), days AS (
    SELECT unnest($midnights::BIGINT[]) AS since_ms, unnest($days::VARCHAR[]) AS day
), periods AS MATERIALIZED (
    SELECT row_number() OVER by_time AS period, since_ms, lead(since_ms, 1, $end_ms) OVER by_time AS until_ms,
        max(day) OVER by_time AS day
    FROM (SELECT since_ms FROM days UNION SELECT since_ms FROM charges UNION SELECT since_ms FROM labellings)
    LEFT JOIN days USING (since_ms)
    WHERE since_ms >= $start_ms AND since_ms < $end_ms
    WINDOW by_time AS (ORDER BY since_ms)
), slots AS (
    -- A change finds its period by a hash join on the day in UTC, which is much faster than an ASOF join.
    SELECT *, unnest(range(since_ms // 86400000, until_ms // 86400000 + 1)) AS slot FROM periods
), preempted AS (
    SELECT ask_seq FROM events WHERE type = 'Released' AND reason = 'PREEMPTED_BY_SCHEDULER' AND NOT placeholder
), changes AS (
    SELECT if($by_queue, queue, NULL) AS queue, if($by_user, "user", NULL) AS "user",
        if($by_app OR $by_group, app, NULL) AS app, if($by_node OR $by_label, node, NULL) AS node,
        resource, placeholder, ask_seq IN (FROM preempted) AS preempted, change,
        greatest(epoch_ms(time), $start_ms) AS time_ms
    FROM allocation_changes
    WHERE time < epoch_ms($end_ms::BIGINT) AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
), sums AS (
    SELECT queue, "user", app, node, resource, placeholder, preempted, period, sum(change) AS change,
        sum(change::HUGEINT * (until_ms - time_ms)) AS gained
    FROM changes JOIN slots ON time_ms // 86400000 = slot AND time_ms >= since_ms AND time_ms < until_ms
    GROUP BY ALL
), levels AS (
    SELECT *, sum(change) OVER so_far AS level,
        lead(period, 1, (SELECT count(*) + 1 FROM periods)) OVER so_far AS next_period
    FROM sums
    WINDOW so_far AS (PARTITION BY queue, "user", app, node, resource, placeholder, preempted ORDER BY period)
), held AS (
    SELECT spread.*, day, since_ms,
        if(covered = spread.period, (level - change) * (until_ms - since_ms) + gained, level * (until_ms - since_ms))
            AS amount_ms
    FROM (SELECT *, unnest(range(period, if(level = 0, period + 1, next_period))) AS covered FROM levels) AS spread
    JOIN periods ON periods.period = covered
)
SELECT list_select([queue, "user", charged_group, held.app, day, day[:7], $log, held.node] || coalesce(labels, []), $key) AS key,
    resource, sum(if(placeholder, 0, amount_ms)), sum(if(placeholder, amount_ms, 0)), sum(if(preempted, amount_ms, 0))
FROM held
ASOF LEFT JOIN (SELECT app, since_ms, arg_max_null(charged_group, seq) AS charged_group FROM charges GROUP BY ALL) AS charge
    ON held.app = charge.app AND held.since_ms >= charge.since_ms
ASOF LEFT JOIN (SELECT node, since_ms, arg_max(labels, seq) AS labels FROM labellings GROUP BY ALL) AS labelling
    ON held.node = labelling.node AND held.since_ms >= labelling.since_ms
WHERE amount_ms <> 0
GROUP BY ALL
ORDER BY key, resource
