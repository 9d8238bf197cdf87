-- title: At 32 sampled moments when the scheduler had finished deciding, the last among them, no pending ask could have been placed or swapped.
-- needs: engine
-- uses: resting_asks unhindered_asks node_standing node_room node_reservations app_phases port_holds meter_ceilings
WITH points AS (
    SELECT DISTINCT seq FROM resting_asks WHERE state = 'pending'
), active AS MATERIALIZED (
    SELECT seq, node, cordoned, labels, taints, declared, coalesce(holders, 0) AS holders,
        coalesce(holders - ordinary_holders, 0) AS bound_holders
    FROM (SELECT * FROM points, (SELECT DISTINCT node FROM node_standing))
    ASOF JOIN node_standing USING (node, seq)
    ASOF LEFT JOIN node_reservations USING (node, seq)
    WHERE status = 'active'
), spare AS MATERIALIZED (
    SELECT seq, node, resource, capacity - used AS free
    FROM (SELECT seq, node, unnest(map_keys(declared)) AS resource FROM active)
    ASOF JOIN node_room USING (node, resource, seq)
    WHERE capacity > used
), rooms AS (
    SELECT seq, node, map(list(resource), list(free)) AS room FROM spare GROUP BY ALL
), most AS (
    SELECT seq, map(list(resource), list(free)) AS room
    FROM (SELECT seq, resource, max(free) AS free FROM spare GROUP BY ALL)
    GROUP BY seq
), standing AS (
    SELECT points.seq, app, key, ask_seq, planned_start FROM points JOIN plans ON points.seq > plans.seq
        AND points.seq < coalesce(end_seq, 9223372036854775807)
), held_back AS (
    -- A job may wait for another's plan unless its limit ends by that start. It may also if it would need a place among
    -- the running applications or a reservation, or if there are more jobs than the scheduler tries behind a plan.
    SELECT asks.seq, asks.ask_seq
    FROM (SELECT *, count(*) OVER (PARTITION BY seq) AS rivals FROM unhindered_asks SEMI JOIN standing USING (seq)) asks
    JOIN standing USING (seq)
    JOIN (SELECT seq, time FROM events SEMI JOIN standing USING (seq)) USING (seq)
    ASOF JOIN (SELECT seq, app, ask.time_limit_s AS app_limit_s FROM events WHERE type = 'AppAccepted') accepted
        ON asks.app = accepted.app AND asks.seq > accepted.seq
    WHERE reserved IS NULL
        AND NOT coalesce(if(key IS NULL, standing.app = asks.app AND gang_total IS NOT NULL, standing.ask_seq = asks.ask_seq), false)
        AND (coalesce(epoch_ms(time) + greatest(1, round_even(1000 * coalesce(time_limit_s, if(placeholder, NULL, app_limit_s),
                'infinity'::DOUBLE), 0)) > epoch_ms(planned_start), true)
            OR required_node IS NOT NULL OR rivals > 100
            OR ((starting OR user_slot = 0) AND EXISTS (FROM meter_ceilings WHERE max_apps IS NOT NULL)))
), hopeful AS (
    -- Each is tried on every node, so their number is bounded.
    SELECT asks.*
    FROM unhindered_asks asks JOIN most USING (seq) ANTI JOIN held_back USING (seq, ask_seq)
    WHERE list_bool_and([size[type] <= coalesce(room[type], 0) FOR type IN map_keys(size)])
    QUALIFY row_number() OVER (PARTITION BY seq ORDER BY ask_seq) <= 100
), offers AS (
    SELECT seq, ask_seq, size, node_selector, node_terms, tolerations, tolerated_effects, ports, active.node, room, labels,
        taints, NULL AS placeholder_seq, preempting, members
    FROM active JOIN rooms USING (seq, node) JOIN hopeful USING (seq)
    WHERE reserved = active.node
        OR if(required_node IS NULL, NOT cordoned AND holders = 0, required_node = active.node AND bound_holders = 0)
    UNION ALL
    SELECT seq, asks.ask_seq, asks.size, asks.node_selector, asks.node_terms, asks.tolerations, asks.tolerated_effects,
        asks.ports, free.node, free.size, labels, taints, free.ask_seq, false, 1
    FROM (SELECT * FROM resting_asks WHERE state = 'pending' AND NOT (placeholder OR held OR barred)) asks
    ASOF JOIN app_phases phase USING (app, seq)
    JOIN (SELECT * FROM resting_asks WHERE state = 'free') free USING (seq, app, task_group)
    JOIN (SELECT * RENAME (node AS host) FROM active) USING (seq)
    WHERE host = free.node AND phase.state <> 'Resuming' AND coalesce(asks.required_node, host) = host
        AND cardinality(declared) > 0
), wanted AS MATERIALIZED (
    SELECT seq, ask_seq, node, placeholder_seq, preempting, unnest(ports, recursive := true) FROM offers
), clashes AS (
    SELECT seq, wanted.ask_seq, node, placeholder_seq
    FROM wanted JOIN port_holds holds USING (node, protocol, port)
    WHERE from_seq < seq AND seq < until_seq AND addresses_clash(wanted.address, holds.address)
        AND coalesce(holds.ask_seq <> placeholder_seq, true)
    UNION ALL
    -- Ports are also kept for an ask that waits for its victims.
    SELECT seq, wanted.ask_seq, node, placeholder_seq
    FROM wanted
    JOIN (SELECT seq, reserved AS node, unnest(ports, recursive := true) FROM resting_asks WHERE preempting) kept
        USING (seq, node, protocol, port)
    WHERE NOT preempting AND addresses_clash(wanted.address, kept.address)
), fitting AS (
    SELECT ask_seq, seq, node, placeholder_seq, members
    FROM offers
    ANTI JOIN clashes ON offers.seq = clashes.seq AND offers.ask_seq = clashes.ask_seq AND offers.node = clashes.node
        AND offers.placeholder_seq IS NOT DISTINCT FROM clashes.placeholder_seq
    WHERE list_bool_and([size[type] <= coalesce(room[type], 0) FOR type IN map_keys(size)])
        AND meets_selector(labels, node_selector) AND meets_terms(labels, node_terms)
        AND tolerates(taints, tolerations, tolerated_effects)
    -- A gang needs room for all its members, of which a node takes only one if they want ports.
    QUALIFY members <= sum(if(len(ports) > 0, 1, list_min([room[type] // size[type] FOR type IN map_keys(size)])))
        OVER (PARTITION BY offers.seq, offers.ask_seq)
), missed AS (
    FROM fitting QUALIFY row_number() OVER (PARTITION BY ask_seq ORDER BY seq, node, placeholder_seq) = 1
)
SELECT missed.seq,
    concat('The scheduler comes to rest while ', key, ' of ', app, ' waits, although ',
        CASE WHEN members > 1 THEN 'its whole gang fits its quotas and the nodes, such as '
            WHEN placeholder_seq IS NULL THEN 'it fits its quotas and node ' ELSE 'it could replace a placeholder on ' END,
        missed.node, '.')
        AS message,
    [missed.ask_seq, placeholder_seq, missed.seq] AS evidence, 'fault' AS kind
FROM missed JOIN events ON events.seq = missed.ask_seq
