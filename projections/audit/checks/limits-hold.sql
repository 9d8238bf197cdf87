-- title: No placement takes a queue over its max, a user or group over its limit, or root over the cluster's capacity.
-- needs: engine
-- uses: meter_levels meter_ceilings cluster_room
WITH levels AS (
    SELECT * FROM meter_levels WHERE resource <> ''
), ceilings AS (
    SELECT seq, queue, holder, name, max, lag(max) OVER (PARTITION BY queue, holder, name ORDER BY seq) AS old_max
    FROM meter_ceilings
), lowered AS (
    SELECT *
    FROM (SELECT *, unnest(map_keys(max)) AS resource, unnest(map_values(max)) AS allowed FROM ceilings)
    WHERE coalesce(allowed < old_max[resource], true)
), excesses AS (
    SELECT levels.seq, queue, holder, name, resource, used, max[resource] AS allowed, ceilings.seq AS basis
    FROM levels ASOF JOIN ceilings USING (queue, holder, name, seq)
    WHERE change > 0 AND used > max[resource]
    UNION ALL
    SELECT lowered.seq, queue, holder, name, resource, used, allowed, levels.seq
    FROM lowered ASOF JOIN levels USING (queue, holder, name, resource, seq)
    WHERE used > allowed
    UNION ALL
    SELECT root.seq, 'root', 'queue', 'root', resource, allocated, capacity, cluster_room.seq
    FROM (SELECT seq, resource, allocated FROM queue_usage WHERE queue = 'root' AND change > 0) root
    ASOF JOIN cluster_room USING (resource, seq)
    WHERE allocated > capacity AND capacity > 0
)
SELECT seq,
    concat(upper(holder[1]), holder[2:], ' ', name, ' may use ', amount_of(resource, allowed), ' ', resource,
        if(holder = 'queue', '', concat(' in ', excesses.queue)), ', and uses ', amount_of(resource, used), ' after ',
        CASE WHEN reason = 'scheduled' THEN concat(key, ' was placed.')
            WHEN type = 'Allocated' THEN concat(key, ' was reported as running.')
            WHEN type = 'Resized' THEN concat(key, ' was resized.')
            WHEN type = 'GroupCharged' THEN concat(app, ' was charged to it.')
            ELSE 'that limit took effect.' END) AS message,
    [basis, seq] AS evidence, if(reason = 'scheduled', 'fault', 'overage') AS kind
FROM excesses JOIN events USING (seq)
-- A swap gives back at least as much as it takes.
WHERE reason IS DISTINCT FROM 'swap'
