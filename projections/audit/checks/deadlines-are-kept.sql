-- title: A timer fires once, in the first cycle at or after its deadline, and nothing times out without it.
-- needs: engine
-- uses: timer_steps
WITH commits AS MATERIALIZED (
    SELECT seq, time FROM events WHERE type = 'CycleCommitted'
), fired AS (
    SELECT seq AS cause_seq, timer, name FROM timer_steps WHERE type = 'TimerFired'
), due AS (
    SELECT timers.*, greatest(own.seq, reached.seq) AS due_seq
    FROM (SELECT * FROM timer_steps WHERE type = 'TimerSet') timers
    ASOF JOIN commits own ON timers.seq < own.seq
    ASOF JOIN (SELECT time, min(seq) AS seq FROM commits GROUP BY time) reached ON timers.deadline <= reached.time
), judged AS (
    SELECT seq, old_seq, timer, name, CASE
        WHEN type <> 'TimerSet' AND old_deadline IS DISTINCT FROM deadline THEN 'ends, but was not set to that deadline'
        WHEN type = 'TimerFired' AND time < deadline THEN 'fires before its deadline'
        -- Timers fire before a cycle's inputs, so only another timer can come first.
        WHEN type <> 'TimerFired' AND time >= old_deadline AND time > old_time
            AND coalesce(cause_seq, 0) NOT IN (SELECT cause_seq FROM fired) THEN 'is put off after it was due'
        END AS objection
    FROM timer_steps
)
SELECT seq, concat('The ', timer, ' timer of ', name, ' ', objection, '.') AS message, [old_seq, seq] AS evidence,
    'fault' AS kind
FROM judged
WHERE objection IS NOT NULL
UNION ALL
SELECT due_seq, concat('The ', timer, ' timer of ', name, ' was due at ', deadline, ', and this cycle does not fire it.'),
    [seq, due_seq], 'fault'
FROM due
WHERE coalesce(next_seq > due_seq, true)
UNION ALL
SELECT seq, concat(key, ' of ', name, ' times out, but no timer has fired.'), [seq], 'fault'
FROM (
    SELECT seq, cause_seq, key, app AS name, if(detail = 'leftover', 'completing', 'placeholder') AS timer
    FROM events
    WHERE type IN ('ReleaseRequested', 'AskWithdrawn') AND detail IN ('placeholder-timeout', 'leftover')
) ANTI JOIN fired USING (cause_seq, timer, name)
