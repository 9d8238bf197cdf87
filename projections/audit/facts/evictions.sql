-- One row per victim, with the latest preemption that the ask it names had started.
WITH victims AS (
    SELECT seq, cause_seq, ask_seq, key, queue, node, resources AS size, detail AS mechanism, partner_seq, partner_queue
    FROM events
    WHERE type = 'ReleaseRequested' AND reason = 'PREEMPTED_BY_SCHEDULER'
), starts AS (
    SELECT seq AS start_seq, ask_seq AS asker, key AS asker_key, queue AS asker_queue, node AS asker_node,
        resources AS wanted, reason AS started_for
    FROM events
    WHERE type = 'PreemptionStarted'
)
SELECT * FROM victims ASOF LEFT JOIN starts ON partner_seq = asker AND seq > start_seq
