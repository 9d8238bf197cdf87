-- One row per queue after $seq with $search in its path: its settings, and the totals of one resource in it and below.
WITH asked AS (
    SELECT queue AS leaf, state, is_held, sum(resources[$resource]) AS amount
    FROM ask_steps
    WHERE seq <= $seq AND $seq < until_seq
    GROUP BY ALL
), amounts AS (
    SELECT queue, sum(amount) FILTER (state = 'allocated') AS allocated,
        sum(amount) FILTER (state = 'pending') AS pending, sum(amount) FILTER (is_held) AS held
    FROM asked JOIN queue_lineage USING (leaf)
    GROUP BY queue
), phases AS (
    SELECT queue AS leaf, state, count(*) AS apps, sum(slot) AS slots
    FROM slot_steps
    WHERE seq <= $seq AND $seq < until_seq
    GROUP BY ALL
), counts AS (
    SELECT queue, map(list(state), list(apps)) AS apps, sum(slots) AS slots
    FROM (
        SELECT queue, state, sum(apps) AS apps, sum(slots) AS slots
        FROM phases JOIN queue_lineage USING (leaf)
        GROUP BY ALL
    )
    GROUP BY queue
), settings AS (
    FROM queue_settings
    WHERE seq <= $seq AND contains(lower(queue), lower($search))
    QUALIFY present AND seq = max(seq) OVER (PARTITION BY queue)
), cluster AS (
    SELECT nullif(arg_max(amount, seq), 0) AS capacity FROM cluster_capacity WHERE seq <= $seq AND resource = $resource
)
-- An amount of zero is null, as it is left out of a state. A max of zero stays, since it forbids the resource.
SELECT queue AS path, nullif(allocated, 0) AS allocated, nullif(pending, 0) AS pending, nullif(held, 0) AS held,
    nullif(guaranteed[$resource], 0) AS guaranteed, if(queue = 'root', capacity, max[$resource]) AS max,
    leaf, draining, coalesce(slots, 0) AS running_apps, nullif(max_apps, 0) AS max_apps, coalesce(apps, MAP {}) AS apps
FROM settings LEFT JOIN amounts USING (queue) LEFT JOIN counts USING (queue), cluster
