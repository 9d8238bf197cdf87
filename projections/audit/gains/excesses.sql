-- uses: meter_levels meter_ceilings queue_lineage input_senders
-- One row per change of the amount by which a meter is over its max. `kind` says why it grew, if that is a gain.
WITH ceilings AS MATERIALIZED (
    SELECT seq, queue, holder, name, resource, max[resource] AS allowed,
        lag(max[resource]) OVER (PARTITION BY queue, holder, name, resource ORDER BY seq) AS old_allowed
    FROM meter_ceilings
    JOIN (SELECT DISTINCT * FROM (SELECT queue, holder, name, unnest(map_keys(max)) AS resource FROM meter_ceilings))
        USING (queue, holder, name)
), retained AS (
    -- A queue's use opens with one total at a checkpoint. The retained events say which allocations make it up.
    SELECT seq, lineage.queue, resource, change
    FROM allocation_changes JOIN queue_lineage lineage ON allocation_changes.queue = leaf
    WHERE seq <= start_seq()
), all_levels AS NOT MATERIALIZED (
    SELECT seq, queue, holder, name, resource, change, used FROM meter_levels WHERE holder <> 'queue' OR seq > start_seq()
    UNION ALL
    SELECT seq, queue, 'queue', queue, resource, change, sum(change) OVER (PARTITION BY queue, resource ORDER BY seq)
    FROM retained
), peaks AS (
    SELECT queue, holder, name, resource, max(used) AS peak FROM all_levels GROUP BY ALL
), exceeded AS MATERIALIZED (
    -- Most meters never come near a max, and are dropped before anything is sorted.
    SELECT DISTINCT queue, holder, name, resource FROM ceilings JOIN peaks USING (queue, holder, name, resource)
    WHERE peak > allowed
), levels AS MATERIALIZED (
    SELECT *, max(if(change > 0, seq, NULL)) OVER (PARTITION BY queue, holder, name, resource ORDER BY seq) AS grown_seq
    FROM all_levels SEMI JOIN exceeded USING (queue, holder, name, resource)
), moments AS (
    SELECT seq, queue, holder, name, resource FROM levels
    UNION
    SELECT seq, queue, holder, name, resource FROM ceilings SEMI JOIN exceeded USING (queue, holder, name, resource)
), measured AS (
    SELECT moments.*, used, grown_seq, greatest(used - allowed, 0) AS excess
    FROM moments
    ASOF JOIN levels USING (queue, holder, name, resource, seq)
    ASOF JOIN ceilings USING (queue, holder, name, resource, seq)
), steps AS MATERIALIZED (
    SELECT changed.*, time, type, reason, key, "user", events.queue AS leaf, ask_seq, cause_seq, node, resources
    FROM (
        SELECT *, excess - lag(excess, 1, 0) OVER (PARTITION BY queue, holder, name, resource ORDER BY seq) AS step
        FROM measured
        QUALIFY step <> 0
    ) changed JOIN events USING (seq)
), raises AS (
    SELECT ceilings.*, time, cause_seq
    FROM ceilings JOIN events USING (seq)
    WHERE old_allowed IS NOT NULL AND coalesce(allowed > old_allowed, true)
), undone AS MATERIALIZED (
    -- A max came down on work that started after a recent raise, and that the max before the raise had no room for.
    SELECT steps.seq, queue, holder, name, resource, max(raises.seq) AS raise_seq,
        arg_max(raises.cause_seq, raises.seq) AS raise_input_seq
    FROM steps JOIN raises USING (queue, holder, name, resource)
    WHERE step > 0 AND ask_seq IS NULL AND raises.seq < grown_seq AND used > old_allowed AND is_brief(raises.time, steps.time)
    GROUP BY ALL
), gainers AS (
    SELECT undone.seq, undone.queue, holder, name, undone.resource, list(DISTINCT "user" ORDER BY "user") AS users,
        list(DISTINCT node) AS nodes, list_distinct(flatten(list(DISTINCT map_keys(resources)))) AS types
    FROM undone JOIN allocation_changes grown
        ON grown.resource = undone.resource AND grown.seq BETWEEN raise_seq AND undone.seq
    JOIN (SELECT seq, resources FROM events WHERE type IN ('Allocated', 'Resized')) sized ON sized.seq = grown.seq
    WHERE change > 0 AND starts_with(grown.queue || '.', undone.queue || '.') AND "user" IS NOT NULL
        AND CASE holder WHEN 'user' THEN "user" = name
            WHEN 'group' THEN (app, name) IN (SELECT (app, charged_group) FROM events
                WHERE type IN ('AppAccepted', 'GroupCharged') AND charged_group IS NOT NULL)
            ELSE true END
    GROUP BY ALL
), explained AS (
    SELECT *, coalesce(raise_input_seq, cause_seq, seq) AS input_seq,
        CASE WHEN users IS NOT NULL THEN 'quota-raised' WHEN type = 'Resized' THEN 'resized'
            WHEN type = 'Allocated' AND reason IN ('restored', 'external') THEN 'reported-running' END AS kind
    FROM steps
    LEFT JOIN undone USING (seq, queue, holder, name, resource)
    LEFT JOIN gainers USING (seq, queue, holder, name, resource)
)
SELECT ask_seq, kind, coalesce(users, [coalesce("user", '')]), if(users IS NULL, leaf, queue), coalesce(key, ''),
    if(holder = 'queue', concat('the max of ', queue), concat('the limit of ', holder, ' ', name, ' in ', queue)),
    input_seq, actor, signer, coalesce(nodes, [node]), coalesce(types, map_keys(resources), []), resource, step,
    epoch_ms(time)
FROM explained LEFT JOIN input_senders USING (input_seq)
ORDER BY queue, holder, name, resource, seq
