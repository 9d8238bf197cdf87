-- Each event of a timer, with the one before it and the one after it.
SELECT seq, time, type, cause_seq, reason AS timer, coalesce(app, node, queue) AS name, deadline,
    lag(seq) OVER same AS old_seq, if(lag(type) OVER same = 'TimerSet', lag(deadline) OVER same, NULL) AS old_deadline,
    lag(time) OVER same AS old_time, lead(seq) OVER same AS next_seq
FROM events
WHERE type IN ('TimerSet', 'TimerCancelled', 'TimerFired')
WINDOW same AS (PARTITION BY reason, coalesce(app, node, queue) ORDER BY seq)
