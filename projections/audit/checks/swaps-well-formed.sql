-- title: A swap pairs a real ask with a running, unclaimed placeholder of its task group that is at least as large, and neither changes size.
-- uses: ask_records swap_records
WITH resizes AS (
    SELECT seq AS resize_seq, ask_seq, key, resources FROM events WHERE type = 'Resized'
), requests AS (
    SELECT seq, ask_seq, key, partner_seq, partner_key
    FROM events WHERE type = 'ReleaseRequested' AND reason = 'PLACEHOLDER_REPLACED'
), swaps AS (
    SELECT start_seq, swap.key, partner_key, partner_seq, held.placed_seq, held.requested_seq,
        coalesce(resizes.resources, held.resources) AS room, CASE
        WHEN held.placeholder IS NOT TRUE OR held.key <> partner_key THEN 'names no placeholder'
        WHEN ask.placeholder THEN 'has a placeholder on both sides'
        WHEN ask.app_seq IS DISTINCT FROM held.app_seq THEN 'crosses applications'
        WHEN ask.task_group IS DISTINCT FROM held.task_group THEN 'crosses task groups'
        WHEN coalesce(held.placed_seq > start_seq, true) OR held.ended_seq < start_seq
            THEN 'takes a placeholder that is not running'
        WHEN held.node <> partner_node THEN concat('puts the placeholder on ', partner_node, ', not ', held.node)
        WHEN held.requested_seq < start_seq THEN 'takes a placeholder that is already claimed'
        WHEN len(list_filter(map_entries(swap.resources),
            lambda wanted: wanted.value > coalesce(room[wanted.key], 0))) > 0
            THEN concat('puts ', swap.resources, ' in the place of ', room)
        WHEN requests.seq IS NULL THEN 'does not request the release of the placeholder'
    END AS fault
    FROM swap_records AS swap
    ASOF LEFT JOIN resizes ON swap.partner_seq = resizes.ask_seq AND start_seq > resize_seq
    LEFT JOIN ask_records AS held ON swap.partner_seq = held.ask_seq
    LEFT JOIN ask_records AS ask ON swap.ask_seq = ask.ask_seq
    LEFT JOIN (SELECT seq, ask_seq AS held_seq FROM requests) AS requests
        ON requests.seq = start_seq + 1 AND held_seq = swap.partner_seq
), sides AS (
    SELECT unnest([ask_seq, partner_seq]) AS ask_seq, start_seq, end_seq FROM swap_records
)
SELECT start_seq AS seq, concat('The swap of ', key, ' for ', partner_key, ' ', fault, '.') AS message,
    [partner_seq, placed_seq, requested_seq] AS evidence, 'fault' AS kind
FROM swaps WHERE fault IS NOT NULL
UNION ALL
SELECT seq, concat('The release of ', requests.key, ' is requested for a swap that did not just start.'),
    [requests.ask_seq], 'fault'
FROM requests ANTI JOIN swap_records AS swap ON seq = start_seq + 1 AND requests.ask_seq = swap.partner_seq
    AND requests.partner_seq = swap.ask_seq AND requests.partner_key = swap.key
UNION ALL
SELECT resize_seq, concat('Ask ', key, ' is resized during its swap.'), [start_seq], 'fault'
FROM resizes ASOF JOIN sides ON resizes.ask_seq = sides.ask_seq AND resize_seq > start_seq
WHERE coalesce(end_seq > resize_seq, true)
