-- title: A swap ends once, no later than either of its sides; a confirmation releases the placeholder and places the real ask in one step.
-- uses: ask_records swap_records own_decisions
WITH swaps AS (
    SELECT swap.*, held.ended_seq AS released_seq, held.end_cause_seq AS release_cause_seq,
        ask.placed_seq, ask.node AS placed_on, ask.ended_seq AS withdrawn_seq
    FROM swap_records AS swap
    LEFT JOIN ask_records AS held ON swap.partner_seq = held.ask_seq
    LEFT JOIN ask_records AS ask ON swap.ask_seq = ask.ask_seq
), judged AS (
    SELECT *, CASE
        WHEN released_seq IS NOT NULL AND NOT coalesce(end_seq < released_seq
            -- An imported log may name no causes, so there a step is events in a row.
            OR (confirmed AND if(EXISTS (FROM own_decisions), end_cause_seq = release_cause_seq,
                end_seq = released_seq + 1)), false)
            THEN (released_seq, 'stays open although its placeholder is released')
        WHEN withdrawn_seq IS NOT NULL AND coalesce(end_seq > withdrawn_seq, true)
            THEN (withdrawn_seq, 'stays open although its real ask has ended')
        WHEN confirmed AND coalesce(released_seq > end_seq, true)
            THEN (end_seq, 'is confirmed, but the placeholder is not released')
        WHEN confirmed AND placed_seq IS DISTINCT FROM end_seq + 1
            THEN (end_seq, 'is confirmed, but the real ask is not placed next')
        WHEN confirmed AND placed_on <> node
            THEN (placed_seq, concat('was bound for ', node, ', but lands on ', placed_on))
        WHEN end_seq IS NULL THEN (start_seq, NULL)
    END AS finding
    FROM swaps
), outcomes AS (
    SELECT seq, type, ask_seq, partner_seq, key, node, partner_key, partner_node FROM events
    WHERE type IN ('ReplacementConfirmed', 'ReplacementReversed')
        OR (type = 'Allocated' AND (reason = 'swap' OR partner_seq IS NOT NULL))
)
SELECT finding[1] AS seq,
    concat('The swap of ', key, ' for ', partner_key, ' ', coalesce(finding[2], 'is still open'), '.') AS message,
    [start_seq, end_seq, released_seq] AS evidence, if(finding[2] IS NULL, 'open', 'fault') AS kind
FROM judged WHERE finding[1] IS NOT NULL
UNION ALL
SELECT seq, concat('This ', type, ' of ', e.key, ' for ', e.partner_key, CASE
        WHEN type = 'Allocated' THEN ' follows no confirmation of that swap.'
        WHEN seq > end_seq THEN ' ends a swap that has already ended.'
        ELSE ' matches no swap that was started.'
    END), [start_seq, end_seq], 'fault'
FROM outcomes AS e LEFT JOIN swap_records AS swap USING (ask_seq, partner_seq)
WHERE NOT coalesce(start_seq < seq AND e.partner_key = swap.partner_key
    AND if(type = 'Allocated', confirmed AND seq = end_seq + 1,
        seq = end_seq AND e.node = swap.node AND e.partner_node = swap.partner_node), false)
