-- One row per key and kind of ask, and one with a null key per kind. Outcomes are as they stood at the window's end.
WITH days AS (
    SELECT unnest($midnights::BIGINT[]) AS since_ms, unnest($days::VARCHAR[]) AS day
), charges AS (
    SELECT log_name, app, seq, charged_group FROM events WHERE $by_group AND type IN ('AppAccepted', 'GroupCharged')
), tagged AS (
    SELECT log_name, app_seq, list_transform($tags::VARCHAR[], lambda tag: tags[tag]) AS tags FROM applications WHERE $by_tag
), asked AS (
    SELECT log_name, app, app_seq, ask_seq, queue, "user", placeholder, epoch_ms(asked_at) AS asked_ms,
        if(epoch_ms(decided_at) < $before_ms, outcome, 'waiting') AS fate,
        began_ms, idle_ms,
        if(fate = 'placed', epoch_ms(decided_at) - began_ms - idle_ms, NULL) AS wait_ms
    FROM (
{wait_starts}
    )
    JOIN (SELECT log_name, first_seq FROM logs) USING (log_name)
    -- A wait that was over before a log's start belongs to the log before.
    WHERE coalesce(decided_seq >= first_seq, true) AND asked_ms >= $start_ms AND asked_ms < $before_ms
        AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
), keyed AS (
    SELECT list_select([queue, "user", charged_group, asked.app, day, day[:7], asked.log_name] || coalesce(tags, []), $key) AS key,
        asked.*, least(epoch_ms(last_at), $end_ms) - began_ms - idle_ms AS age_ms
    FROM asked
    JOIN logs USING (log_name)
    LEFT JOIN tagged USING (log_name, app_seq)
    ASOF JOIN days ON asked_ms >= since_ms
    ASOF LEFT JOIN charges ON asked.log_name = charges.log_name AND asked.app = charges.app AND ask_seq > charges.seq
)
SELECT key, placeholder, count(*), count(wait_ms), count(*) FILTER (fate = 'waiting'), count(*) FILTER (fate = 'withdrawn'),
    avg(wait_ms) / 1000, quantile_disc(wait_ms, [0.5, 0.9, 0.95, 0.99, 1]),
    max(age_ms) FILTER (fate = 'waiting')
FROM keyed
GROUP BY GROUPING SETS ((key, placeholder), (placeholder))
ORDER BY key, placeholder
