-- One row per change of a live ask: what it is from `seq` up to `until_seq`.
-- Each column follows from the latest event of some type alone, since a checkpoint retains no more than that.
WITH told AS (
    SELECT ask_seq, seq, type, node, reason, if(type = 'Resized', resources, NULL) AS resized,
        CASE type WHEN 'Allocated' THEN 'allocated' WHEN 'ReplacementStarted' THEN 'replacing'
            WHEN 'AskSubmitted' THEN 'pending' WHEN 'ReplacementReversed' THEN 'pending' END AS enters,
        -- A swap on the placeholder's own node takes no room until the placeholder has gone.
        if(enters IS NULL, NULL, enters = 'allocated' OR (enters = 'replacing' AND node <> partner_node)) AS has_room,
        if(enters IS NULL, NULL, ask.held IS NOT NULL) AS is_held
    FROM events
    WHERE type IN ('Allocated', 'Released', 'AskWithdrawn', 'Resized', 'ReplacementStarted', 'ReplacementReversed',
        'Reserved', 'Unreserved', 'ReleaseRequested') OR (type = 'AskSubmitted' AND ask_seq = seq)
    UNION ALL BY NAME
    SELECT ask_seq, seq, 'AskUpdated' AS type, held IS NOT NULL AS is_held FROM demands_of_asks() WHERE seq > ask_seq
), steps AS (
    SELECT ask_seq, seq, lead(seq, 1, 9223372036854775807) OVER life AS until_seq,
        last_value(enters IGNORE NULLS) OVER life AS state,
        last_value(if(enters IS NULL, NULL, node) IGNORE NULLS) OVER life AS node,
        last_value(has_room IGNORE NULLS) OVER life AS has_room,
        last_value(is_held IGNORE NULLS) OVER life AS is_held,
        last_value(resized IGNORE NULLS) OVER life AS resized,
        last_value(CASE type WHEN 'Reserved' THEN node WHEN 'Unreserved' THEN '' END IGNORE NULLS) OVER life AS reserved,
        last_value(if(type = 'ReleaseRequested', reason, NULL) IGNORE NULLS) OVER life AS release_requested
    FROM told
    WINDOW life AS (PARTITION BY ask_seq ORDER BY seq ROWS UNBOUNDED PRECEDING)
    QUALIFY type NOT IN ('Released', 'AskWithdrawn')
)
SELECT ask_seq, seq, until_seq, key, app, queue, placeholder, task_group, coalesce(resized, resources) AS resources,
    state, if(state = 'pending', NULL, steps.node) AS node, has_room, is_held, nullif(reserved, '') AS reserved_node,
    release_requested
FROM steps JOIN asks USING (ask_seq)
