-- title: The scheduler asks for an allocation back at most once, and only while it runs.
-- uses: ask_records
WITH requests AS (
    SELECT e.seq, e.key, e.reason, ask_seq, placed_seq, requested_seq, ended_seq, CASE
        WHEN e.seq > requested_seq THEN 'is requested again, as '
        WHEN coalesce(e.seq < placed_seq, true) THEN 'is requested before it is placed, as '
        WHEN e.seq > ended_seq THEN 'is requested after it has ended, as '
    END AS fault
    FROM events AS e LEFT JOIN ask_records USING (ask_seq)
    WHERE type = 'ReleaseRequested'
)
SELECT seq,
    concat('The release of ', key, ' ', coalesce(fault, 'still awaits its confirmation, as '), reason, '.') AS message,
    [placed_seq, requested_seq, ended_seq] AS evidence, if(fault IS NULL, 'open', 'fault') AS kind
FROM requests WHERE fault IS NOT NULL OR ended_seq IS NULL
