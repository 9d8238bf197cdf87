-- One row per application of this name, or refusal of one, in the whole log, oldest first.
WITH lives AS (
    SELECT DISTINCT app_seq, end_seq FROM app_steps WHERE app = $name
)
SELECT seq, first_seq, time_ms, outcome, app, text,
    outcome <> 'accepted' AND app_seq IS NOT NULL AND NOT coalesce(end_seq < seq, false) AS name_was_taken
FROM (FROM name_uses WHERE kind = 'application' AND app = $name) ASOF LEFT JOIN lives ON seq > app_seq
ORDER BY seq
