-- uses: evictions preemptor_waits queue_lineage
-- From each change on, what a queue's unconfirmed victims hold, and what its asks that wait for victims want.
WITH changes AS (
    SELECT seq, queue AS leaf, unnest(map_keys(size)) AS resource, unnest(map_values(size)) AS leaving, 0 AS waiting
    FROM evictions
    UNION ALL
    SELECT later.seq, later.queue, resource, change, 0
    FROM allocation_changes later JOIN evictions USING (ask_seq)
    WHERE later.seq > evictions.seq
    UNION ALL
    SELECT seq, queue, unnest(map_keys(size)), 0, unnest(map_values(size)) FROM preemptor_waits
    UNION ALL
    SELECT seq, queue, unnest(map_keys(old_size)), 0, -unnest(map_values(old_size)) FROM preemptor_waits
)
SELECT seq, queue, resource, sum(sum(leaving)) OVER so_far AS leaving, sum(sum(waiting)) OVER so_far AS waiting
FROM changes JOIN queue_lineage USING (leaf)
GROUP BY seq, queue, resource
WINDOW so_far AS (PARTITION BY queue, resource ORDER BY seq)
