-- One row per field of the event $seq that names an application or an ask which the log had accepted.
WITH event AS MATERIALIZED (
    SELECT seq, time, type, app, key, ask_seq, partner_key, partner_seq FROM events
    -- A refused submission made nothing, so an earlier bearer of its name is not what it is about.
    WHERE seq = $seq
        AND NOT (type = 'Rejected' AND coalesce(refusal.request_type, '') IN ('AppSubmitted', 'AskSubmitted'))
        AND type <> 'ForeignAllocationReported'
), keys AS (
    SELECT 'key' AS field, key, ask_seq, app FROM event
    UNION ALL
    SELECT 'partner_key', partner_key, partner_seq, NULL FROM event
), named_asks AS (
    -- A repeat of a live key carries the first submission's ask_seq.
    SELECT field, arg_max(asked.app, asked.seq) AS app, max(coalesce(asked.ask_seq, asked.seq)) AS ask_seq
    FROM keys JOIN events AS asked USING (key)
    WHERE asked.type = 'AskSubmitted' AND asked.seq <= coalesce(keys.ask_seq, $seq) AND asked.seq <= $seq
        AND (keys.app IS NULL OR keys.app = asked.app)
    GROUP BY field
), subjects AS (
    SELECT field, app, ask_seq, ask_seq AS seq, NULL AS submitted_at FROM named_asks
    UNION ALL
    SELECT 'app', app, NULL, seq, CASE type WHEN 'AppSubmitted' THEN time END FROM event
)
-- A submission comes just before its application's `AppAccepted`, and every other event after it.
SELECT field, app, CASE WHEN submitted_at IS NULL THEN max(accepted.seq) ELSE min(accepted.seq) END, subjects.ask_seq
FROM subjects JOIN events AS accepted USING (app)
WHERE accepted.type = 'AppAccepted'
    AND CASE WHEN submitted_at IS NULL THEN accepted.seq <= subjects.seq
        ELSE accepted.seq > subjects.seq AND accepted.time = submitted_at END
GROUP BY field, app, subjects.ask_seq, submitted_at
