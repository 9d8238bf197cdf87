-- title: No application starts while its queue, an ancestor, its user or its group has as many running or starting as it may.
-- needs: engine
-- uses: app_phases user_slots app_meters meter_levels meter_ceilings
WITH attempts AS (
    -- Each is judged by how things stood one event earlier.
    SELECT seq - 1 AS seq, app
    FROM events
    WHERE (type = 'Reserved' OR (type = 'Allocated' AND reason = 'scheduled'))
        AND app IN (SELECT app FROM app_meters WHERE len(meters) > 0)
        AND EXISTS (FROM meter_ceilings WHERE max_apps IS NOT NULL)
), starts AS (
    SELECT seq, app, phase.slot AS queue_slot, coalesce(user_slots.slot, 0) AS user_slot, unnest(meters, recursive := true)
    FROM attempts
    ASOF JOIN app_phases phase USING (app, seq)
    ASOF JOIN app_meters USING (app, seq)
    ASOF LEFT JOIN user_slots USING (app, seq)
    WHERE state = 'Accepted'
)
SELECT starts.seq + 1 AS seq,
    concat('Application ', app, ' starts although ', holder, ' ', name, ' has ', used, ' running or starting',
        if(holder = 'queue', '', concat(' in ', queue)), ', and maxapplications is ', max_apps, '.') AS message,
    [ceilings.seq, counts.seq, starts.seq + 1] AS evidence, 'fault' AS kind
FROM starts
ASOF JOIN meter_ceilings ceilings USING (queue, holder, name, seq)
ASOF JOIN (SELECT * FROM meter_levels WHERE resource = '') counts USING (queue, holder, name, seq)
WHERE used >= max_apps AND if(holder = 'queue', queue_slot, user_slot) = 0
