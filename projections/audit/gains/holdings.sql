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
), held AS (
    FROM allocated
    UNION ALL
    SELECT 'foreign', NULL, NULL, key, node, seq, unnest(map_keys(resources)), unnest(map_values(resources)), time, until
    FROM foreign_work_of_nodes()
    JOIN (SELECT seq, time FROM events) USING (seq)
    LEFT JOIN (SELECT seq AS end_seq, time AS until FROM events) USING (end_seq)
)
SELECT kind, list_filter(["user"], lambda name: name IS NOT NULL), queue, coalesce(key, ''), '', coalesce(input_seq, 0),
    actor, signer, [node], [resource], resource, amount, epoch_ms(time), epoch_ms(until)
FROM held LEFT JOIN input_senders USING (input_seq)
WHERE amount > 0
