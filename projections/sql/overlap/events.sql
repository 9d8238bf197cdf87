-- The events of one log, less what another log counts. All its other views are built on these.
WITH marked AS NOT MATERIALIZED (
    SELECT logged.* REPLACE (coalesce(renamed.name, logged.app) AS app), counts, from_ms, continued, end_ms, last_state
    FROM {logged}.events AS logged
    ASOF LEFT JOIN (
        SELECT app, app_seq, counts, from_ms, continued, end_ms, last_state FROM overlap.changed WHERE log = {log}
        UNION ALL
        -- A name that is used again starts afresh.
        SELECT app, next_seq, NULL, NULL, NULL, NULL, NULL
        FROM overlap.changed AS own
        WHERE log = {log} AND next_seq NOT IN (SELECT app_seq FROM overlap.changed WHERE log = {log})
    ) AS changed ON logged.app = changed.app AND seq + (type = 'AppSubmitted')::INT >= app_seq  -- Its acceptance is next.
    LEFT JOIN (SELECT app, name FROM overlap.renamed WHERE log = {log}) AS renamed ON logged.app = renamed.app
)
SELECT * EXCLUDE (counts, from_ms, continued, end_ms, last_state) REPLACE (
    greatest(time, epoch_ms(from_ms)) AS time,
    CASE
        -- The run's wait is in the log that holds its beginning, and its state in the one that goes furthest.
        WHEN from_ms IS NOT NULL AND type = 'AskSubmitted' THEN map_concat(tags, MAP {'slurm/resumed': 'true'})
        WHEN last_state IS NOT NULL AND type IN ('AppSubmitted', 'AppTagsChanged')
            THEN map_concat(tags, MAP {'slurm/state': last_state})
        ELSE tags END AS tags
)
FROM marked
WHERE counts IS NOT FALSE
UNION ALL
-- What still runs here, and goes on in another log, ends with this one.
SELECT * EXCLUDE (counts, from_ms, continued, end_ms, last_state)
    REPLACE ({last_seq} AS seq, epoch_ms(end_ms) AS time, 'Released' AS type, NULL AS reason)
FROM marked
WHERE continued AND type = 'Allocated' AND ask_seq NOT IN (SELECT ask_seq FROM {logged}.events WHERE type = 'Released')
