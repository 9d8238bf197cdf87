-- One row per placeholder and one per swap, with what became of it. The command and the page both count these rows.
-- A row whose `end_seq` is null or after a moment was `open` then, or `swapping` if it is a swap.
WITH earlier AS (
    -- A checkpoint may retain a part of a gang that has ended, such as the ask for which a live victim is leaving.
    SELECT log_name, app_seq FROM applications JOIN logs USING (log_name) WHERE first_seq > 1 AND end_seq < first_seq
), counted AS MATERIALIZED (
    FROM placeholders ANTI JOIN earlier USING (log_name, app_seq)
), steps AS MATERIALIZED (
    SELECT log_name, seq, type, ask_seq, partner_key, partner_seq, reason, detail, cause_seq,
        coalesce(inferred, false) AS inferred
    FROM events
    WHERE (placeholder AND type IN ('Allocated', 'ReleaseRequested', 'Released', 'AskWithdrawn'))
        OR type IN ('ReplacementStarted', 'ReplacementReversed')
), courses AS (
    SELECT log_name, ask_seq, min(seq) FILTER (type = 'Allocated') AS placed_seq,
        min(seq) FILTER (type IN ('Released', 'AskWithdrawn')) AS end_seq,
        arg_max(detail, seq) FILTER (type = 'ReleaseRequested') AS requested,
        max(detail) FILTER (detail IN ('placeholder-timeout', 'leftover')) AS expired
    FROM steps
    GROUP BY ALL
), swapped AS MATERIALIZED (
    FROM replacements
), lives AS (
    SELECT false AS is_swap, outcome, counted.log_name, app, app_seq, queue, "user", task_group,
        key AS placeholder_key, counted.ask_seq AS placeholder_seq, node AS placeholder_node, placed_seq,
        real_key, real_seq, real_node, counted.ask_seq AS start_seq, asked_at AS started_at, end_seq, counted.ended_at,
        CASE
            WHEN outcome = 'timed_out' THEN expired
            WHEN outcome <> 'lost' THEN NULL
            WHEN ended.detail <> 'reported' THEN ended.detail
            WHEN requested <> 'swap' THEN requested
            WHEN ended.inferred THEN 'unknown'
            WHEN requested = 'swap' AND ended.reason = 'PLACEHOLDER_REPLACED' THEN 'swap-reversed'
            ELSE if(ended.type = 'Released', 'released', 'withdrawn')
        END AS reason,
        ended.cause_seq, coalesce(ended.inferred AND outcome <> 'replaced', false) AS inferred, NULL AS swap_ms
    FROM counted
    LEFT JOIN courses USING (log_name, ask_seq)
    LEFT JOIN steps AS ended ON ended.log_name = counted.log_name AND ended.seq = courses.end_seq
    LEFT JOIN (
        SELECT log_name, placeholder_seq, real_key, real_seq, real_node FROM swapped WHERE outcome = 'confirmed'
    ) AS swap ON swap.log_name = counted.log_name AND swap.placeholder_seq = counted.ask_seq
    UNION ALL
    SELECT true, if(swap.outcome = 'open', 'swapping', swap.outcome), swap.log_name, swap.app, app_seq, swap.queue,
        "user", counted.task_group, placeholder_key, placeholder_seq, placeholder_node, start_seq,
        real_key, real_seq, real_node, start_seq, swap.started_at, end_seq, swap.ended_at, end_reason,
        ended.cause_seq, coalesce(ended.inferred, false),
        -- An import that learns of a swap only at its end gives the start that same time.
        CASE WHEN swap.outcome = 'confirmed' AND NOT (started.inferred AND swap.started_at = swap.ended_at)
            THEN epoch_ms(swap.ended_at) - epoch_ms(swap.started_at) END
    FROM swapped AS swap
    JOIN counted ON counted.log_name = swap.log_name AND counted.ask_seq = swap.placeholder_seq
    JOIN steps AS started ON started.log_name = swap.log_name AND started.seq = swap.start_seq
    LEFT JOIN steps AS ended ON ended.log_name = swap.log_name AND ended.seq = swap.end_seq
), lost_nodes AS (
    SELECT log_name, seq AS cause_seq, node FROM events WHERE type IN ('NodeRemoved', 'TimerFired') AND node IS NOT NULL
)
SELECT lives.* EXCLUDE (started_at, ended_at), epoch_ms(started_at) AS started_ms, epoch_ms(ended_at) AS ended_ms,
    CASE reason
        WHEN 'node-removed' THEN coalesce('node ' || node, if(is_swap, 'a node', 'its node')) || ' was removed'
        WHEN 'drain-timeout' THEN 'the drain of ' || coalesce(node, if(is_swap, 'a node', 'its node')) || ' timed out'
        WHEN 'app-removed' THEN 'the application was removed'
        WHEN 'placeholder-timeout' THEN 'the gang timed out'
        WHEN 'leftover' THEN 'the application finished without using it'
        WHEN 'ask-withdrawn' THEN 'the real ask was withdrawn'
        WHEN 'placeholder-released' THEN 'the placeholder ended'
        WHEN 'swap-reversed' THEN 'its swap was reversed'
        WHEN 'incompatible' THEN 'a real ask could not use it'
        WHEN 'guarantee' THEN 'it was preempted under the guarantee rule'
        WHEN 'required-node' THEN 'it was preempted under the required-node rule'
        WHEN 'quota' THEN 'it was preempted under the quota rule'
        WHEN 'released' THEN 'the resource manager released it'
        WHEN 'withdrawn' THEN 'the resource manager withdrew it'
        WHEN 'unknown' THEN 'unknown: the source did not record how it ended'
        ELSE reason
    END AS cause
FROM lives LEFT JOIN lost_nodes USING (log_name, cause_seq)
