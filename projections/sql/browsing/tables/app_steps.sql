-- One row per state that an application was in, from `seq` up to `until_seq`.
WITH lives AS MATERIALIZED (
    SELECT app, app_seq, queue, "user", gang_total IS NOT NULL AND cardinality(gang_total) > 0 AS is_gang,
        epoch_ms(accepted_at) AS accepted_ms, epoch_ms(started_at) AS started_ms, epoch_ms(ended_at) AS ended_ms,
        end_seq
    FROM applications
), changes AS (
    SELECT app, seq, CASE type WHEN 'AppAccepted' THEN 'New' WHEN 'AppLeft' THEN 'Removed' ELSE state END AS state
    FROM events
    WHERE type IN ('AppAccepted', 'AppStateChanged', 'AppLeft')
)
SELECT lives.*, seq, state, lead(seq, 1, 9223372036854775807) OVER life AS until_seq,
    bool_or(state = 'Running') OVER life AS has_run
FROM changes ASOF JOIN lives ON changes.app = lives.app AND changes.seq >= lives.app_seq
WINDOW life AS (PARTITION BY app_seq ORDER BY seq)
