-- One row per life of an application, with the first event that made it fail and the first that ended it.
WITH accepted AS (
    SELECT seq AS app_seq, app, queue, "user" FROM events WHERE type = 'AppAccepted'
), endings AS (
    SELECT seq, app, state FROM events
    WHERE type IN ('AppLeft', 'AppStateChanged') AND (state IS NULL OR state IN ('Failing', 'Failed', 'Completed'))
), ended AS (
    SELECT app_seq, min(seq) FILTER (state = 'Failing') AS failing_seq,
        min(seq) FILTER (state IS DISTINCT FROM 'Failing') AS ended_seq
    FROM endings ASOF JOIN accepted ON endings.app = accepted.app AND seq > app_seq
    GROUP BY app_seq
)
SELECT * FROM accepted LEFT JOIN ended USING (app_seq)
