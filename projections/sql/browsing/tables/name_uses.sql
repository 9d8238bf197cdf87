-- One row per application or ask that was accepted or refused. Another scheduler's work takes a key as an ask does.
-- An application is known by the seq that accepted it, and is first seen at `first_seq`.
WITH told AS MATERIALIZED (
    SELECT seq, epoch_ms(time) AS time_ms, type, app, key, text, refusal.request_type
    FROM events
    WHERE type IN ('AppSubmitted', 'AppAccepted', 'Rejected', 'Ignored', 'ForeignAllocationReported')
        OR (type = 'AskSubmitted' AND ask_seq = seq)
), submissions AS (
    SELECT app AS name, seq AS submitted_seq FROM told WHERE type = 'AppSubmitted'
)
SELECT app, key, seq, time_ms, if(request_type IS NULL, 'accepted', lower(type)) AS outcome, text,
    if(type = 'AppAccepted' OR request_type = 'AppSubmitted', 'application', 'ask') AS kind,
    if(type = 'AppAccepted', coalesce(submitted_seq, seq), seq) AS first_seq
FROM told ASOF LEFT JOIN submissions ON app = name AND seq > submitted_seq
WHERE type IN ('AppAccepted', 'AskSubmitted', 'ForeignAllocationReported')
    OR request_type IN ('AppSubmitted', 'AskSubmitted')
