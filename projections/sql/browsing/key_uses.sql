-- One row per ask with this key, or refusal of one, in the whole log, oldest first.
WITH lives AS (
    SELECT ask_seq, if(outcome = 'withdrawn', decided_seq, end_seq) AS end_seq FROM ask_lives WHERE key = $key
)
SELECT seq, first_seq, time_ms, outcome, app, text,
    outcome <> 'accepted' AND ask_seq IS NOT NULL AND NOT coalesce(end_seq < seq, false) AS name_was_taken
FROM (FROM name_uses WHERE kind = 'ask' AND key = $key) ASOF LEFT JOIN lives ON seq > ask_seq
ORDER BY seq
