-- One row per allocation that the scheduler asked back, and for whom.
WITH victim AS (
    SELECT * FROM events WHERE type = 'ReleaseRequested' AND reason = 'PREEMPTED_BY_SCHEDULER'
), released AS (
    SELECT ask_seq, seq, time FROM events WHERE type = 'Released'
), accepted AS (
    SELECT app, "user", seq FROM events WHERE type = 'AppAccepted'
), preemptor AS (
    SELECT started.*, accepted."user"
    FROM (SELECT DISTINCT ask_seq, app, queue FROM events WHERE type = 'PreemptionStarted') AS started
    ASOF LEFT JOIN accepted ON started.app = accepted.app AND started.ask_seq > accepted.seq
)
SELECT victim.detail AS kind, victim.node, victim.app, victim.key, victim.queue, victim."user", victim.resources,
    victim.placeholder, preemptor.app AS for_app, victim.partner_key AS for_key,
    coalesce(preemptor.queue, victim.partner_queue) AS for_queue, preemptor."user" AS for_user,
    victim.time AS requested_at, released.time AS released_at,
    victim.ask_seq, victim.partner_seq AS for_seq, victim.seq AS request_seq, released.seq AS release_seq
FROM victim
LEFT JOIN preemptor ON victim.partner_seq = preemptor.ask_seq
LEFT JOIN released ON victim.ask_seq = released.ask_seq
