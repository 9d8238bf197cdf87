-- title: No size, capacity or reported total is negative.
WITH lowest AS (
    SELECT seq, type, coalesce(key, node, queue) AS name, least(list_min(map_values(resources)),
        list_min(map_values(amounts.pending)), list_min(map_values(amounts.old_resources))) AS amount
    FROM events WHERE resources IS NOT NULL
)
SELECT seq, concat(type, ' of ', name, ' has the negative amount ', amount, '.') AS message, [] AS evidence,
    'fault' AS kind
FROM lowest WHERE amount < 0
