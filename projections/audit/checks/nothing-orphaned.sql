-- title: A node, queue or application that ends leaves no allocation, pending ask, swap or reservation behind.
-- uses: ask_records app_records swap_records
WITH reservations AS (
    SELECT seq, type, ask_seq, key, node, lead(seq) OVER (PARTITION BY ask_seq ORDER BY seq) AS ended_seq
    FROM events WHERE type IN ('Reserved', 'Unreserved')
    QUALIFY type = 'Reserved'
), queue_lives AS (
    SELECT seq, type, queue, lead(seq) OVER (PARTITION BY queue ORDER BY seq) AS ended_seq
    FROM events WHERE type IN ('QueueConfigured', 'QueueRemoved')
    QUALIFY type = 'QueueConfigured'
), endings AS MATERIALIZED (
    SELECT seq, if(type = 'NodeLeft', 'Node', 'Queue') AS what, coalesce(node, queue) AS name
    FROM events WHERE type IN ('NodeLeft', 'QueueRemoved')
), tenants (what, name, tenant, key, since_seq, ended_seq) AS (
    SELECT 'Node', node, 'allocation ', key, placed_seq, ended_seq FROM ask_records WHERE placed_seq IS NOT NULL
    UNION ALL SELECT 'Node', unnest(list_distinct([node, partner_node])), 'the swap of ', key, start_seq, end_seq
    FROM swap_records
    UNION ALL SELECT 'Node', node, 'the reservation of ', key, seq, ended_seq FROM reservations
    UNION ALL SELECT 'Queue', queue, 'application ', app, app_seq, ended_seq FROM app_records
    UNION ALL SELECT 'Queue', regexp_extract(queue, '^(.*)\.', 1), 'queue ', queue, seq, ended_seq FROM queue_lives
), emptied AS (
    SELECT seq, app FROM events WHERE type = 'ReleaseReported' AND key IS NULL
)
SELECT seq, concat(endings.what, ' ', endings.name, ' ends with ', tenant, key, ' still in it.') AS message,
    [since_seq] AS evidence, 'fault' AS kind
FROM (FROM tenants SEMI JOIN endings USING (what, name)) AS tenants
ASOF JOIN endings ON tenants.what = endings.what AND tenants.name = endings.name AND since_seq < seq
WHERE coalesce(ended_seq > seq, true)
UNION ALL
SELECT app.ended_seq,
    concat('Application ', app.app, ' ends with ', if(placed_seq < app.ended_seq, 'allocation ', 'ask '), key,
        ' still in it.'),
    [ask_seq, placed_seq], 'fault'
FROM ask_records AS ask JOIN app_records AS app USING (app_seq)
WHERE ask_seq < app.ended_seq AND coalesce(ask.ended_seq > app.ended_seq, true)
UNION ALL
SELECT ask.ended_seq, concat('Ask ', ask.key, ' ends with its reservation of ', held.node, ' still in place.'), [seq],
    'fault'
FROM reservations AS held JOIN ask_records AS ask USING (ask_seq)
WHERE seq < ask.ended_seq AND coalesce(held.ended_seq > ask.ended_seq, true)
UNION ALL
SELECT seq, concat('All asks of ', ask.app, ' are released, but ', key, ' stays.'), [ask_seq], 'fault'
FROM (FROM ask_records SEMI JOIN emptied USING (app)) AS ask
ASOF JOIN emptied ON ask.app = emptied.app AND ask_seq < seq
WHERE NOT coalesce(ended_seq < seq OR end_cause_seq = seq, false)
