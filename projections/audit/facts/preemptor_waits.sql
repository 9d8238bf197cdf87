-- Each start (+1), resize (0) and end (-1) of an ask's wait for its victims, with its size before and after.
WITH story AS (
    SELECT seq, ask_seq, queue,
        last_value(CASE type WHEN 'PreemptionStarted' THEN true WHEN 'Resized' THEN NULL ELSE false END IGNORE NULLS)
            OVER so_far AS waiting,
        last_value(if(type = 'PreemptionStarted', node, NULL) IGNORE NULLS) OVER so_far AS node,
        if(waiting, resources, NULL) AS size
    FROM events
    WHERE type IN ('PreemptionStarted', 'PreemptionLapsed', 'Unreserved', 'Resized', 'Allocated', 'AskWithdrawn')
        AND ask_seq IN (SELECT ask_seq FROM events WHERE type = 'PreemptionStarted')
    WINDOW so_far AS (PARTITION BY ask_seq ORDER BY seq ROWS UNBOUNDED PRECEDING)
)
SELECT seq, ask_seq, queue, node, size, lag(size) OVER (PARTITION BY ask_seq ORDER BY seq) AS old_size,
    (size IS NOT NULL)::INT - (old_size IS NOT NULL)::INT AS step
FROM story
QUALIFY size IS NOT NULL OR old_size IS NOT NULL
