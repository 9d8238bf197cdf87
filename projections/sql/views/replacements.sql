-- One row per swap started. A real ask may start several, but a placeholder only one, except in an import.
--   app: the gang's application
--   task_group: the part of the gang
--   placeholder_key: the placeholder's key
--   real_key: the real ask's key
--   placeholder_node: the placeholder's node
--   real_node: the node for the real ask
--   started_at: when the swap started
--   ended_at: when it was confirmed or reversed
--   outcome: `confirmed`, `reversed` or `open`
--   end_reason: the cause of a reversal
--   queue: the gang's leaf queue
--   placeholder_seq: the placeholder's `ask_seq`
--   real_seq: the real ask's `ask_seq`
--   start_seq: the seq of its `ReplacementStarted`
--   end_seq: the seq that confirmed or reversed it
WITH started AS (
    SELECT * FROM events WHERE type = 'ReplacementStarted'
), ended AS (
    SELECT * FROM events WHERE type IN ('ReplacementConfirmed', 'ReplacementReversed')
)
SELECT started.app, started.task_group, started.partner_key AS placeholder_key, started.key AS real_key,
    started.partner_node AS placeholder_node, started.node AS real_node,
    started.time AS started_at, ended.time AS ended_at,
    CASE ended.type WHEN 'ReplacementConfirmed' THEN 'confirmed' WHEN 'ReplacementReversed' THEN 'reversed'
        ELSE 'open' END AS outcome,
    ended.reason AS end_reason, started.queue, started.partner_seq AS placeholder_seq, started.ask_seq AS real_seq,
    started.seq AS start_seq, ended.seq AS end_seq
FROM started
-- An import may pair the same two again, so a swap ends at their next end.
ASOF LEFT JOIN ended ON started.ask_seq = ended.ask_seq AND started.partner_seq = ended.partner_seq
    AND started.seq < ended.seq
