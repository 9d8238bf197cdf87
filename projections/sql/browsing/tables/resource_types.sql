-- One row per resource type, with the first event that gave it to a node, to some work or to a quota.
WITH named AS (
    SELECT seq, unnest(map_keys(resources)) AS resource
    FROM events
    WHERE type IN ('NodeAdded', 'NodeUpdated', 'AskSubmitted', 'Resized', 'ForeignAllocationReported')
    UNION ALL
    SELECT seq, unnest(list_concat(map_keys(quota.max), map_keys(quota.guaranteed), map_keys(application.gang_total)))
    FROM events
    WHERE type IN ('QueueConfigured', 'LimitSet', 'AppAccepted')
)
SELECT resource, min(seq) AS seq FROM named GROUP BY resource
