-- title: An allocation is placed once and released at most once, after that.
WITH moves AS NOT MATERIALIZED (
    SELECT seq, type, ask_seq, key FROM events WHERE type IN ('Allocated', 'Released')
), suspects AS (
    SELECT ask_seq, min(seq) FILTER (type = 'Allocated') AS placed_seq,
        min(seq) FILTER (type = 'Released') AS released_seq
    FROM moves
    GROUP BY ask_seq
    HAVING count(*) FILTER (type = 'Allocated') > 1 OR count(*) FILTER (type = 'Released') > 1
        OR released_seq < placed_seq
)
SELECT seq, concat('Allocation ', key, ' is ', CASE
        WHEN type = 'Allocated' THEN 'placed again.'
        WHEN seq > released_seq THEN 'released again.'
        ELSE 'released before it is placed.'
    END) AS message, [placed_seq, released_seq] AS evidence, 'fault' AS kind
FROM moves JOIN suspects USING (ask_seq)
WHERE if(type = 'Allocated', seq > placed_seq, seq > released_seq OR seq < placed_seq)
