-- One row per ask, placeholders too.
WITH asked AS (
    -- A repeat of a live key carries the first submission's ask_seq.
    SELECT * FROM events WHERE type = 'AskSubmitted' AND ask_seq = seq
), accepted AS (
    SELECT app, queue, "user", seq AS app_seq FROM events WHERE type = 'AppAccepted'
), decided AS (
    SELECT * FROM events WHERE type IN ('Allocated', 'AskWithdrawn')
)
SELECT asked.app, asked.key, accepted.queue, accepted."user", asked.resources, asked.placeholder, asked.task_group,
    asked.ask.priority, asked.time AS asked_at, decided.time AS decided_at,
    CASE decided.type WHEN 'Allocated' THEN 'placed' WHEN 'AskWithdrawn' THEN 'withdrawn' ELSE 'waiting' END AS outcome,
    if(decided.type = 'Allocated', decided.reason, decided.detail) AS reason, decided.node,
    asked.ask_seq, app_seq, decided.seq AS decided_seq
FROM asked
ASOF LEFT JOIN accepted ON asked.app = accepted.app AND asked.seq > accepted.app_seq
LEFT JOIN decided ON asked.ask_seq = decided.ask_seq
