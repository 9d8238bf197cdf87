-- The events of one log, less what another log counts. All its other views are built on these.
WITH marked AS NOT MATERIALIZED (
    SELECT logged.* REPLACE (coalesce(renamed.name, logged.app) AS app), counts, from_ms, continued, end_ms
    FROM {logged}.events AS logged
    ASOF LEFT JOIN (
        SELECT app, app_seq, counts, from_ms, continued, end_ms FROM overlap.changed WHERE log = {log}
        UNION ALL
        -- A name that is used again starts afresh.
        SELECT app, next_seq, NULL, NULL, NULL, NULL
        FROM overlap.changed AS own
        WHERE log = {log} AND next_seq NOT IN (SELECT app_seq FROM overlap.changed WHERE log = {log})
    ) AS changed ON logged.app = changed.app AND seq >= app_seq
    LEFT JOIN (SELECT app, name FROM overlap.renamed WHERE log = {log}) AS renamed ON logged.app = renamed.app
)
SELECT * EXCLUDE (counts, from_ms, continued, end_ms) REPLACE (
    greatest(time, epoch_ms(from_ms)) AS time,
    -- The run's wait is in the log that holds its beginning.
    if(from_ms IS NOT NULL AND type = 'AskSubmitted', map_concat(tags, MAP {'slurm/resumed': 'true'}), tags) AS tags
)
FROM marked
WHERE counts IS NOT FALSE
UNION ALL
-- What still runs here, and goes on in another log, ends with this one.
SELECT * EXCLUDE (counts, from_ms, continued, end_ms)
    REPLACE ({last_seq} AS seq, epoch_ms(end_ms) AS time, 'Released' AS type, NULL AS reason)
FROM marked
WHERE continued AND type = 'Allocated' AND ask_seq NOT IN (SELECT ask_seq FROM {logged}.events WHERE type = 'Released')
