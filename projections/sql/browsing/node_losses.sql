-- One row per allocation that ended because its node left, between $first and $last.
SELECT count(*) OVER (), ask_seq, app, key, placeholder, resources
FROM events
WHERE seq BETWEEN $first AND $last AND type = 'Released' AND node = $name
    AND detail IN ('node-removed', 'drain-timeout')
ORDER BY seq
LIMIT $limit OFFSET $offset
