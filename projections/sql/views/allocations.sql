-- One row per allocation.
--   app: its application
--   key: its key
--   node: where it runs
--   queue: its leaf queue
--   user: its application's user
--   placeholder: whether it is a placeholder
--   resources: its last size
--   asked_at: when the ask was submitted
--   started_at: when it was placed
--   ended_at: when it was released; null while it runs
--   end_reason: the `reason` of its `Released`
--   end_detail: the `detail` of its `Released`
--   start_reason: `scheduled`, `swap`, `restored` or `external`
--   start_resources: its first size, which differs after a resize
--   task_group: its part of a gang, if any
--   ask_seq: the seq that submitted the ask
--   start_seq: the seq of its `Allocated`
--   end_seq: the seq of its `Released`
WITH started AS (
    SELECT * FROM events WHERE type = 'Allocated'
), asked AS (
    SELECT seq AS ask_seq, time FROM events WHERE type = 'AskSubmitted'
), ended AS (
    SELECT * FROM events WHERE type = 'Released'
), resized AS (
    SELECT ask_seq, arg_max(resources, seq) AS resources
    FROM events
    WHERE type = 'Resized' AND node IS NOT NULL
    GROUP BY ask_seq
)
SELECT started.app, started.key, started.node, started.queue, started."user", started.placeholder,
    coalesce(resized.resources, started.resources) AS resources,
    asked.time AS asked_at, started.time AS started_at, ended.time AS ended_at, ended.reason AS end_reason,
    ended.detail AS end_detail, started.reason AS start_reason, started.resources AS start_resources,
    started.task_group, ask_seq, started.seq AS start_seq, ended.seq AS end_seq
FROM started LEFT JOIN asked USING (ask_seq) LEFT JOIN ended USING (ask_seq) LEFT JOIN resized USING (ask_seq)
