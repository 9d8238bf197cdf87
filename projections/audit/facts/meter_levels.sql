-- uses: app_meters app_phases user_slots
-- One row per change of a meter's use of one resource. The resource '' is its count of running applications.
-- Resources that no quota ever names are left out.
WITH limited AS MATERIALIZED (
    SELECT DISTINCT queue, kind, resource FROM (SELECT queue, kind, unnest(map_keys(max)) AS resource FROM quotas)
), tenures AS (
    SELECT * FROM app_meters WHERE app IN (SELECT app FROM app_meters WHERE len(meters) > 0)
), personal AS MATERIALIZED (
    SELECT seq, app, resource, change
    FROM allocation_changes
    WHERE app IN (SELECT app FROM tenures WHERE list_bool_or([meter.holder <> 'queue' FOR meter IN meters]))
        AND resource IN (SELECT resource FROM limited WHERE kind <> 'queue')
    UNION ALL
    SELECT seq, app, '', change FROM user_slots
), moves AS (
    SELECT seq, app, resource, replaces
    FROM tenures JOIN (SELECT DISTINCT app, resource FROM personal) USING (app)
    WHERE replaces IS NOT NULL
), held AS (
    SELECT seq, app, resource, sum(change) OVER (PARTITION BY app, resource ORDER BY seq) AS amount
    FROM personal
    WHERE app IN (SELECT app FROM moves)
), carried AS (
    SELECT moves.*, amount FROM moves ASOF JOIN held USING (app, resource, seq)
), queue_slots AS (
    SELECT seq, app, slot - lag(slot, 1, 0) OVER (PARTITION BY app ORDER BY seq) AS change
    FROM app_phases
    WHERE app IN (SELECT app FROM tenures)
    QUALIFY change <> 0
), charged AS (
    SELECT personal.seq, resource, change, false AS of_queue, unnest(meters, recursive := true)
    FROM personal ASOF JOIN tenures USING (app, seq)
    UNION ALL
    SELECT queue_slots.seq, '', change, true, unnest(meters, recursive := true)
    FROM queue_slots ASOF JOIN tenures USING (app, seq)
    UNION ALL
    -- A change of group takes along what the application holds.
    SELECT seq, resource, amount, false, unnest(meters, recursive := true) FROM carried JOIN tenures USING (seq)
    UNION ALL
    SELECT carried.seq, resource, -amount, false, unnest(meters, recursive := true)
    FROM carried JOIN tenures ON tenures.seq = carried.replaces
)
SELECT seq, queue, holder, name, resource, sum(change) AS change,
    sum(sum(change)) OVER (PARTITION BY queue, holder, name, resource ORDER BY seq) AS used
FROM charged
WHERE of_queue = (holder = 'queue')
GROUP BY seq, queue, holder, name, resource
UNION ALL
SELECT seq, queue, 'queue', queue, resource, change, allocated
FROM queue_usage SEMI JOIN (FROM limited WHERE kind = 'queue') USING (queue, resource)
