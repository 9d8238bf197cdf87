-- title: An application keeps its queue and user, changes state only as allowed, and starts completing only with no real work left.
-- needs: engine
-- uses: ask_records app_records
WITH changes AS (
    SELECT seq, type, e.app, app_seq, state, e.queue, e."user", app.queue AS own_queue, app."user" AS own_user
    FROM (FROM events WHERE type IN ('AppStateChanged', 'AppLeft', 'GroupCharged')) AS e
    ASOF JOIN app_records AS app ON e.app = app.app AND seq > app_seq
), moves AS (
    SELECT seq, app, state, lag(state, 1, 'New') OVER by_app AS state_before,
        lag(seq, 1, app_seq) OVER by_app AS seq_before
    FROM changes WHERE type = 'AppStateChanged'
    WINDOW by_app AS (PARTITION BY app_seq ORDER BY seq)
), completing AS (
    SELECT seq, app, app_seq FROM changes WHERE state = 'Completing'
)
SELECT seq,
    concat(type, ' puts application ', app, ' in ', queue, ' for ', "user",
        ', but it was accepted in ', own_queue, ' for ', own_user, '.') AS message,
    [app_seq] AS evidence, 'fault' AS kind
FROM changes WHERE queue IS DISTINCT FROM own_queue OR "user" IS DISTINCT FROM own_user
UNION ALL
SELECT seq, concat('Application ', app, ' cannot go from ', state_before, ' to ', state, '.'), [seq_before], 'fault'
FROM moves
WHERE NOT coalesce(CASE state_before
    WHEN 'New' THEN state = 'Accepted'
    WHEN 'Accepted' THEN state IN ('Running', 'Completing', 'Resuming', 'Failing')
    WHEN 'Running' THEN state = 'Completing'
    WHEN 'Completing' THEN state IN ('Accepted', 'Running', 'Completed')
    WHEN 'Resuming' THEN state IN ('Accepted', 'Running')
    WHEN 'Failing' THEN state = 'Failed'
END, false)
UNION ALL
SELECT seq, concat('Application ', completing.app, ' starts completing although its ask ', key, ' has not ended.'),
    [ask_seq], 'fault'
FROM (SELECT ask_seq, app_seq, key, ended_seq FROM ask_records WHERE NOT placeholder) AS ask
ASOF JOIN completing ON ask.app_seq = completing.app_seq AND ask_seq < seq
WHERE coalesce(ended_seq > seq, true)
