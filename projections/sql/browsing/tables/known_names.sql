-- One row per name in the log and kind of thing that it names.
WITH named AS (
    SELECT DISTINCT 'application' AS kind, app AS name FROM events
    UNION ALL SELECT DISTINCT 'key', unnest([key, partner_key]) FROM events
    UNION ALL SELECT DISTINCT 'node', unnest([node, partner_node]) FROM events
    UNION ALL SELECT DISTINCT 'queue', queue FROM events WHERE type = 'QueueConfigured'
    -- A request may name a queue that was never made, in any case and perhaps without `root.`.
    UNION ALL SELECT DISTINCT 'requested queue', 'root.' || regexp_replace(lower(queue), '^root\.', '')
        FROM events WHERE type = 'AppSubmitted' AND lower(queue) NOT IN ('', 'root')
    UNION ALL SELECT DISTINCT 'user', "user" FROM events WHERE type IN ('AppSubmitted', 'AppAccepted')
    UNION ALL SELECT DISTINCT 'sender', unnest([request.signer, request.actor]) FROM events
    UNION ALL SELECT DISTINCT 'sender', try(decode(refusal.original) ->> '$.actor')
        FROM events WHERE refusal IS NOT NULL
)
SELECT kind, name, lower(name) AS lowered FROM named WHERE name <> ''
