-- uses: ask_demands app_phases app_meters meter_ceilings meter_levels node_standing node_room
-- For each gain, the other users whose asks could have used its room while it was held, the longest wait first.
-- Asks are sorted into classes, and each class gets the periods in which the room was of use to it. Periods are
-- combined by a sweep: each adds 1 to a counter at its start and takes 1 off at its end. All times are in ms.
WITH gains AS MATERIALIZED (
    SELECT unnest(from_json($gains, '[{"place": "INT", "users": ["VARCHAR"], "queue": "VARCHAR", "cordoned": "BOOL",
        "types": ["VARCHAR"], "periods": [{"start_ms": "BIGINT", "end_ms": "BIGINT"}],
        "rooms": [{"node": "VARCHAR", "taken": ["VARCHAR"], "periods": [{"start_ms": "BIGINT", "end_ms": "BIGINT"}]}]}]'),
        max_depth := 2)
), times AS NOT MATERIALIZED (
    SELECT seq, epoch_ms(time) AS ms FROM events
), waited AS MATERIALIZED (
    SELECT ask_seq, app, "user", key, resources, decided_seq, coalesce(epoch_ms(decided_at), $end_ms) AS decided_ms
    FROM asks
    WHERE decided_ms > epoch_ms(asked_at) AND "user" IS NOT NULL
), sizes AS (
    SELECT ask_seq, ask_seq AS seq, resources AS size FROM waited
    UNION ALL
    SELECT ask_seq, seq, resources FROM events WHERE type = 'Resized' AND node IS NULL
), changes AS (
    -- A wait is cut wherever the ask or its application changed.
    SELECT ask_seq, seq FROM sizes
    UNION
    SELECT ask_seq, seq FROM ask_demands
    UNION
    SELECT ask_seq, seq
    FROM waited JOIN (SELECT app, seq FROM app_phases UNION ALL SELECT app, seq FROM app_meters) USING (app)
    WHERE seq > ask_seq
), stretches AS (
    SELECT ask_seq, seq, app, "user", key, ms AS from_ms,
        coalesce(lead(ms) OVER (PARTITION BY ask_seq ORDER BY seq), decided_ms) AS to_ms
    FROM changes JOIN waited USING (ask_seq) JOIN times USING (seq)
    WHERE coalesce(seq < decided_seq, true)
    QUALIFY to_ms > from_ms
), waits AS MATERIALIZED (
    SELECT place, ask_seq, "user", key, from_ms, to_ms, size, required_node, node_selector, node_terms, tolerations,
        tolerated_effects, meters, state = 'Accepted' AND slot = 0 AS starting,
        dense_rank() OVER (ORDER BY size, required_node, node_selector, node_terms, tolerations, tolerated_effects) AS shape,
        dense_rank() OVER (ORDER BY place, size, required_node, node_selector, node_terms, tolerations, tolerated_effects,
            meters, starting) AS class
    FROM stretches
    ASOF JOIN sizes USING (ask_seq, seq)
    ASOF LEFT JOIN ask_demands USING (ask_seq, seq)
    ASOF JOIN app_phases USING (app, seq)
    ASOF JOIN app_meters USING (app, seq)
    JOIN (SELECT place, users, types, periods[1].start_ms AS first_ms, periods[-1].end_ms AS last_ms FROM gains)
        ON from_ms < last_ms AND to_ms > first_ms
    WHERE held IS NULL AND NOT list_contains(users, "user") AND list_has_any(map_keys(size), types)
), classes AS MATERIALIZED (
    SELECT class, place, shape, size, meters, starting, min(from_ms) AS from_ms, max(to_ms) AS to_ms FROM waits GROUP BY ALL
), shapes AS (
    SELECT DISTINCT shape, size, required_node, node_selector, node_terms, tolerations, tolerated_effects FROM waits
), standings AS MATERIALIZED (
    SELECT seq AS standing, node, status, cordoned, labels, taints, declared, epoch_ms(time) AS start_ms,
        lead(start_ms, 1, $end_ms) OVER (PARTITION BY node ORDER BY seq) AS end_ms
    FROM node_standing
    QUALIFY status = 'active' AND end_ms > start_ms
), suited AS MATERIALIZED (
    SELECT shape, size, standing, node, cordoned AND required_node IS NULL AS closed
    FROM shapes, standings
    WHERE coalesce(required_node = node, true)
        AND list_bool_and([size[type] <= coalesce(declared[type], 0) FOR type IN map_keys(size)])
        AND meets_selector(labels, node_selector) AND meets_terms(labels, node_terms)
        AND tolerates(taints, tolerations, tolerated_effects)
), rooms AS MATERIALIZED (
    SELECT place, cordoned, unnest(rooms, max_depth := 2) FROM gains
), offers AS MATERIALIZED (
    -- An offer is a gain's room on a node, together with the other types that an ask needs to find free there.
    SELECT place, shape, standing, node, [each_one FOR each_one IN map_entries(size) IF each_one.key NOT IN taken] AS besides,
        dense_rank() OVER (ORDER BY place, standing, besides) AS offer
    FROM (SELECT DISTINCT place, shape FROM classes) JOIN suited USING (shape) JOIN rooms USING (place, node)
    WHERE (cordoned OR NOT closed) AND list_has_any(map_keys(size), taken)
), distinct_offers AS MATERIALIZED (
    SELECT DISTINCT offer, place, standing, node, besides FROM offers
), offer_steps AS (
    SELECT offer, unnest([greatest(period.start_ms, start_ms), least(period.end_ms, end_ms)]) AS ms, unnest([1, -1]) AS open
    FROM distinct_offers
    JOIN (SELECT place, node, unnest(periods) AS period FROM rooms) USING (place, node)
    JOIN standings USING (standing)
    WHERE period.start_ms < end_ms AND start_ms < period.end_ms
    UNION ALL
    SELECT offer, ms, lag(lacks, 1, 0) OVER (PARTITION BY offer, resource ORDER BY seq, used) - lacks AS open
    FROM (
        SELECT offer, resource, seq, used, (capacity - used < need.value)::INT AS lacks
        FROM (SELECT offer, node, unnest(besides) AS need FROM distinct_offers) needs
        JOIN node_room ON needs.node = node_room.node AND need.key = resource
    ) JOIN times USING (seq)
    QUALIFY open <> 0
), offer_periods AS (
    SELECT offer, ms AS start_ms, lead(ms) OVER by_offer AS end_ms
    FROM offer_steps
    GROUP BY offer, ms
    WINDOW by_offer AS (PARTITION BY offer ORDER BY ms)
    QUALIFY sum(sum(open)) OVER by_offer > 0
), choices AS MATERIALIZED (
    -- Most shapes have the same offers, which are then merged only once.
    SELECT place, shape, list(offer ORDER BY offer) AS listed, dense_rank() OVER (ORDER BY listed) AS choice
    FROM offers
    GROUP BY place, shape
), choice_steps AS (
    SELECT choice, ms, sum(sum(step)) OVER (PARTITION BY choice ORDER BY ms) > 0 AS is_open
    FROM (
        SELECT choice, unnest([start_ms, end_ms]) AS ms, unnest([1, -1]) AS step
        FROM (SELECT choice, unnest(listed) AS offer FROM (SELECT DISTINCT choice, listed FROM choices))
        JOIN offer_periods USING (offer)
    )
    GROUP BY choice, ms
), choice_periods AS (
    SELECT choice, ms AS start_ms, lead(ms) OVER (PARTITION BY choice ORDER BY ms) AS end_ms
    FROM (FROM choice_steps QUALIFY is_open IS DISTINCT FROM lag(is_open) OVER (PARTITION BY choice ORDER BY ms))
    QUALIFY is_open
), wants AS MATERIALIZED (
    -- A meter is `shared` if the gain counts against it too. The resource '' is a place among the running applications.
    SELECT class, shape, from_ms, to_ms, meter.queue, meter.holder, meter.name, resource, wanted,
        coalesce(starts_with(gains.queue || '.', meter.queue || '.') AND resource IN types AND CASE meter.holder
            WHEN 'queue' THEN true WHEN 'group' THEN list_contains(charged, meter.name) END, false) AS shared
    FROM (
        SELECT *, unnest(map_keys(size) || ['']) AS resource, unnest(map_values(size) || [starting::INT]) AS wanted
        FROM (SELECT *, unnest(meters) AS meter FROM classes)
    )
    JOIN gains USING (place)
    LEFT JOIN (
        SELECT place, list(DISTINCT charged_group) AS charged
        FROM (SELECT place, unnest(users) AS "user" FROM gains) JOIN events USING ("user")
        WHERE type IN ('AppAccepted', 'GroupCharged')
        GROUP BY place
    ) USING (place)
    WHERE wanted > 0
), gauges AS MATERIALIZED (
    SELECT DISTINCT queue, holder, name, resource FROM wants
), headroom AS (
    SELECT queue, holder, name, resource, if(resource = '', max_apps, max[resource]) AS allowed,
        allowed - coalesce(used, 0) AS spare, ms AS start_ms,
        lead(ms, 1, $end_ms) OVER (PARTITION BY queue, holder, name, resource ORDER BY seq) AS end_ms
    FROM (
        SELECT seq, gauges.* FROM gauges JOIN meter_levels USING (queue, holder, name, resource)
        UNION
        SELECT seq, gauges.* FROM gauges JOIN meter_ceilings USING (queue, holder, name)
    )
    ASOF JOIN meter_ceilings USING (queue, holder, name, seq)
    ASOF LEFT JOIN meter_levels USING (queue, holder, name, resource, seq)
    JOIN times USING (seq)
    QUALIFY allowed IS NOT NULL AND end_ms > start_ms
), reasons AS (
    SELECT class, 'held' AS reason, start_ms, end_ms
    FROM classes JOIN (SELECT place, unnest(periods, recursive := true) FROM gains) USING (place)
    WHERE start_ms < to_ms AND from_ms < end_ms
    UNION ALL
    SELECT class, 'wanted', start_ms, end_ms
    FROM classes JOIN choices USING (place, shape) JOIN choice_periods USING (choice)
    WHERE start_ms < to_ms AND from_ms < end_ms
    UNION ALL
    -- A full quota bars an ask, unless the gain helps to fill it. Then it is in the way on whichever node it runs.
    SELECT class, CASE WHEN NOT shared OR wanted > allowed THEN 'barred'
        WHEN shape IN (SELECT shape FROM suited WHERE NOT closed) THEN 'wanted' END, start_ms, end_ms
    FROM wants JOIN headroom USING (queue, holder, name, resource)
    WHERE wanted > spare AND start_ms < to_ms AND from_ms < end_ms
), levels AS (
    SELECT class, ms, lead(ms) OVER by_class AS end_ms,
        sum(sum(if(reason = 'held', step, 0))) OVER by_class > 0 AND sum(sum(if(reason = 'wanted', step, 0))) OVER by_class > 0
            AND sum(sum(if(reason = 'barred', step, 0))) OVER by_class = 0 AS is_usable
    FROM (SELECT class, reason, unnest([start_ms, end_ms]) AS ms, unnest([1, -1]) AS step FROM reasons)
    GROUP BY class, ms
    WINDOW by_class AS (PARTITION BY class ORDER BY ms)
), periods AS MATERIALIZED (
    -- `before_ms` is the length of a class's earlier periods, so an overlap takes two lookups.
    SELECT class, ms AS start_ms, end_ms, sum(end_ms - ms) OVER (PARTITION BY class ORDER BY ms) - (end_ms - ms) AS before_ms
    FROM levels
    WHERE is_usable
), overlapping AS (
    SELECT place, "user", key, sum(late.before_ms + least(to_ms, late.end_ms) - late.start_ms
        - coalesce(early.before_ms + least(from_ms, early.end_ms) - early.start_ms, 0)) AS waited_ms
    FROM waits
    ASOF LEFT JOIN periods early ON waits.class = early.class AND from_ms >= early.start_ms
    ASOF JOIN periods late ON waits.class = late.class AND to_ms >= late.start_ms
    GROUP BY place, "user", key, ask_seq
)
SELECT place, "user", count(*), first(key ORDER BY waited_ms DESC, key), max(waited_ms) AS longest_ms
FROM overlapping
WHERE waited_ms > 0
GROUP BY place, "user"
ORDER BY longest_ms DESC, "user"
