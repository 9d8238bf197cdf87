-- One row per event from $first to $seq that passes the filters, latest first.
SELECT seq
FROM events
WHERE seq BETWEEN $first AND $seq
    AND ($types IS NULL OR list_contains($types::VARCHAR[], type))
    AND ($name IS NULL OR $name IN (app, key, node, partner_key, partner_node)
        -- A pod's NAMESPACE/NAME stands for its keys, which end with a UID.
        OR (regexp_full_match($name, '[^/]*/[^/]*')
            AND $name IN (regexp_replace(key, '/[^/]*$', ''), regexp_replace(partner_key, '/[^/]*$', ''))))
    -- An `AppSubmitted` has its queue as it was typed: in any case, and perhaps without `root.`.
    AND ($queue IS NULL OR starts_with(
        CASE WHEN starts_with(lower(queue) || '.', 'root.') THEN '' ELSE 'root.' END || lower(queue) || '.',
        $queue || '.'
    ))
    AND ($sender IS NULL OR $sender IN (request.signer, request.actor)
        -- A refusal has its actor only in the request that it quotes, which may be anything.
        OR try(json_extract(decode(refusal.original), '$.actor')) = to_json($sender::VARCHAR))
ORDER BY seq DESC
LIMIT $limit
