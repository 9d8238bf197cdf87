-- One row per allocation that the scheduler preempted, and for whom.
--   kind: `guarantee`, `required-node` or `quota`
--   node: the victim's node
--   app: the victim's application
--   key: the victim's key
--   queue: the victim's leaf queue
--   user: the victim's user
--   resources: the victim's size
--   placeholder: whether the victim is a placeholder
--   for_app: the application that it made room for; null for `quota`
--   for_key: the key of that ask
--   for_queue: that ask's queue or, for `quota`, the queue that was over its max
--   for_user: that ask's user
--   requested_at: when the victim's release was requested
--   released_at: when it was released; null while it runs
--   ask_seq: the seq that submitted the victim
--   for_seq: the seq that submitted the ask that it made room for
--   request_seq: the seq of its `ReleaseRequested`
--   release_seq: the seq of its `Released`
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
