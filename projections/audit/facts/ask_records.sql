-- uses: app_records
-- One row per ask: what was submitted, who pays, and its first placement, release request and end.
WITH submitted AS (
    SELECT seq AS ask_seq, app, key, placeholder, task_group, resources
    FROM events WHERE type = 'AskSubmitted' AND ask_seq = seq
), story AS (
    SELECT ask_seq,
        min(seq) FILTER (type = 'Allocated') AS placed_seq,
        arg_min(node, seq) FILTER (type = 'Allocated') AS node,
        min(seq) FILTER (type = 'ReleaseRequested') AS requested_seq,
        min(seq) FILTER (type IN ('Released', 'AskWithdrawn')) AS ended_seq,
        arg_min(cause_seq, seq) FILTER (type IN ('Released', 'AskWithdrawn')) AS end_cause_seq,
        bool_or(type = 'Resized') AS resized
    FROM events
    WHERE type IN ('Allocated', 'ReleaseRequested', 'Released', 'AskWithdrawn', 'Resized')
    GROUP BY ask_seq
)
SELECT submitted.*, app_seq, queue, "user", story.* EXCLUDE (ask_seq)
FROM submitted
ASOF LEFT JOIN app_records ON submitted.app = app_records.app AND submitted.ask_seq > app_seq
LEFT JOIN story ON submitted.ask_seq = story.ask_seq
