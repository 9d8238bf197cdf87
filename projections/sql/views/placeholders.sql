-- One row per placeholder asked for, whether or not it was ever placed.
--   app: its application
--   task_group: its part of the gang
--   key: its key
--   node: where it was placed, if it was
--   queue: its leaf queue
--   user: its application's user
--   asked_at: when it was submitted
--   started_at: when it was placed, if it was
--   ended_at: when it was released or withdrawn
--   outcome: `replaced`, `timed_out`, `lost` or `open`
--   ask_seq: the seq that submitted it
--   app_seq: the seq of its application's `AppAccepted`
WITH asked AS (
    -- A repeat of a live key carries the first submission's ask_seq.
    SELECT app, key, task_group, time, ask_seq FROM events WHERE type = 'AskSubmitted' AND placeholder AND ask_seq = seq
), accepted AS (
    SELECT app, queue, "user", seq AS app_seq FROM events WHERE type = 'AppAccepted'
), story AS (
    SELECT ask_seq,
        min(node) FILTER (type = 'Allocated') AS node,
        min(time) FILTER (type = 'Allocated') AS started_at,
        min(time) FILTER (type IN ('Released', 'AskWithdrawn')) AS ended_at,
        bool_or(type = 'Released' AND partner_seq IS NOT NULL) AS replaced,
        bool_or(type IN ('ReleaseRequested', 'AskWithdrawn') AND detail IN ('placeholder-timeout', 'leftover')) AS expired
    FROM events
    WHERE placeholder AND type IN ('Allocated', 'ReleaseRequested', 'Released', 'AskWithdrawn')
    GROUP BY ask_seq
)
SELECT asked.app, task_group, key, node, queue, "user", asked.time AS asked_at, started_at, ended_at,
    CASE WHEN ended_at IS NULL THEN 'open' WHEN replaced THEN 'replaced' WHEN expired THEN 'timed_out'
        ELSE 'lost' END AS outcome,
    asked.ask_seq, app_seq
FROM asked
-- Application names are reused too: an ask belongs to the last one accepted before it.
ASOF LEFT JOIN accepted ON asked.app = accepted.app AND asked.ask_seq > accepted.app_seq
LEFT JOIN story ON asked.ask_seq = story.ask_seq
