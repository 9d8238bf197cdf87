-- One row per event from $first to $seq that passes the filters, latest first.
SELECT seq
FROM events
WHERE seq BETWEEN $first AND $seq
    AND ($types IS NULL OR list_contains($types::VARCHAR[], type))
    AND ($name IS NULL OR $name IN (app, key, node, partner_key, partner_node))
    AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
ORDER BY seq DESC
LIMIT $limit
