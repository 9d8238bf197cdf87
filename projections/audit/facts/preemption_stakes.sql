-- uses: evictions queue_lineage queue_settings queue_claims cluster_room
-- Just before each guarantee preemption: every queue above the ask or a victim, in each resource that the ask wants.
-- `net` counts earlier victims as gone, and `claim` adds the asks that wait for them.
WITH involved AS MATERIALIZED (
    SELECT DISTINCT start_seq, start_seq - 1 AS seq, queue, resource, wanted
    FROM (
        SELECT start_seq, leaf, unnest(map_keys(wanted)) AS resource, unnest(map_values(wanted)) AS wanted
        FROM (SELECT start_seq, wanted, unnest([queue, asker_queue]) AS leaf FROM evictions WHERE mechanism = 'guarantee')
    ) JOIN queue_lineage USING (leaf)
), levels AS (
    SELECT seq, queue, resource, allocated FROM queue_usage SEMI JOIN involved USING (queue, resource)
)
SELECT start_seq, queue, resource, wanted, coalesce(allocated, 0) - coalesce(leaving, 0) AS net,
    net + coalesce(waiting, 0) AS claim, cardinality(settings.guaranteed) > 0 AS has_guarantee,
    settings.guaranteed[resource] AS guarantee, if(queue = 'root', nullif(capacity, 0), settings.max[resource]) AS max
FROM involved
ASOF LEFT JOIN levels USING (queue, resource, seq)
ASOF LEFT JOIN queue_claims USING (queue, resource, seq)
ASOF LEFT JOIN queue_settings settings USING (queue, seq)
ASOF LEFT JOIN cluster_room USING (resource, seq)
