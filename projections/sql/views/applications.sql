-- One row per application accepted.
--   app: its id
--   queue: its leaf queue
--   user: its user
--   groups: that user's groups
--   charged_group: the latest group that its usage counts against
--   state: its latest state; `Removed` once a removed application has left
--   accepted_at: when it was accepted
--   started_at: when it was first `Running`
--   ended_at: when it completed, failed or left
--   gang_total: what its whole gang needs
--   gang_style: `Soft` or `Hard`
--   tags: its latest tags
--   app_seq: the seq of its `AppAccepted`
--   end_seq: the seq of the event that ended it
--   time_limit_s: the time limit of each real ask that has none of its own
-- Names are reused, so each event belongs to the last AppAccepted before it.
WITH story AS (
    SELECT seq, time, type, app, queue, "user", charged_group, state, tags AS own_tags,
        application.groups, application.gang_total, application.gang_style, ask.time_limit_s,
        max(if(type = 'AppAccepted', seq, NULL)) OVER by_app AS app_seq,
        last_value(if(type = 'AppSubmitted', seq, NULL) IGNORE NULLS) OVER by_app AS submitted_seq,
        state IN ('Completed', 'Failed') OR type = 'AppLeft' AS ends
    FROM events
    WHERE type IN ('AppSubmitted', 'AppAccepted', 'AppStateChanged', 'GroupCharged', 'AppTagsChanged', 'AppLeft')
    WINDOW by_app AS (PARTITION BY app ORDER BY seq)
), course AS (
    SELECT app_seq,
        arg_max_null(charged_group, seq) FILTER (type IN ('AppAccepted', 'GroupCharged')) AS charged_group,
        arg_max(if(type = 'AppLeft', 'Removed', state), seq) AS state,
        arg_max(own_tags, seq) FILTER (type = 'AppTagsChanged') AS later_tags,
        min(time) FILTER (state = 'Running') AS started_at,
        min(time) FILTER (ends) AS ended_at, min(seq) FILTER (ends) AS end_seq
    FROM story
    GROUP BY app_seq
)
SELECT accepted.app, accepted.queue, accepted."user", accepted.groups, course.charged_group,
    coalesce(course.state, 'New') AS state, accepted.time AS accepted_at, started_at, ended_at,
    accepted.gang_total, accepted.gang_style, coalesce(later_tags, submitted.own_tags) AS tags, course.app_seq, end_seq,
    accepted.time_limit_s
FROM story AS accepted
JOIN course ON course.app_seq = accepted.seq
LEFT JOIN story AS submitted ON submitted.seq = accepted.submitted_seq
