-- uses: acl_openings input_senders cluster_room
-- Work that counts as a gain in full. One row for each resource and each stretch of time in which its size held.
WITH placed AS NOT MATERIALIZED (
    SELECT seq, ask_seq, app, queue, node, reason FROM events WHERE type = 'Allocated'
), accepted AS (
    SELECT seq, app, input_seq
    FROM events LEFT JOIN acl_openings ON seq = app_seq
    WHERE type = 'AppAccepted' AND app IN (SELECT app FROM events SEMI JOIN acl_openings ON seq = app_seq)
), cordons AS (
    SELECT seq, node, type FROM events WHERE type IN ('NodeAdded', 'NodeCordoned', 'NodeUncordoned')
), favoured AS MATERIALIZED (
    SELECT 'forced' AS kind, ask_seq, ask_seq AS input_seq FROM placed WHERE queue = 'root.@recovery@'
    UNION ALL
    SELECT 'acl-opened', ask_seq, input_seq
    FROM placed ASOF JOIN accepted USING (app, seq)
    WHERE input_seq IS NOT NULL
    UNION ALL
    SELECT 'cordoned', ask_seq, cordons.seq
    FROM (FROM placed WHERE reason = 'scheduled' AND node IN (SELECT node FROM cordons WHERE type = 'NodeCordoned')) p
    ASOF JOIN cordons USING (node, seq)
    WHERE type = 'NodeCordoned'
), allocated AS (
    SELECT kind, "user", queue, key, node, input_seq, resource, sum(change) OVER by_ask AS amount, time,
        lead(time) OVER by_ask AS until
    FROM allocation_changes JOIN favoured USING (ask_seq)
    WINDOW by_ask AS (PARTITION BY kind, ask_seq, resource ORDER BY seq)
), reports AS (
    SELECT seq, time, key, node, resources, lead(time) OVER (PARTITION BY key ORDER BY seq) AS until
    FROM events
    WHERE type = 'ForeignAllocationReported' OR (type = 'ReleaseReported' AND app IS NULL)
), held AS (
    FROM allocated
    UNION ALL
    SELECT 'foreign', NULL, NULL, key, reports.node, reports.seq, unnest(map_keys(resources)), unnest(map_values(resources)),
        reports.time, least(until, gone.time)
    FROM reports
    ASOF LEFT JOIN (SELECT seq, time, node FROM events WHERE type = 'NodeLeft') gone
        ON reports.node = gone.node AND reports.seq < gone.seq
    WHERE reports.node IS NOT NULL
)
SELECT kind, list_filter(["user"], lambda name: name IS NOT NULL), queue, coalesce(key, ''), '', coalesce(input_seq, 0),
    actor, signer, [node], [resource], resource, amount, epoch_ms(time), epoch_ms(until)
FROM held LEFT JOIN input_senders USING (input_seq)
WHERE amount > 0
