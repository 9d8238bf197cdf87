-- One row per label name that any node ever had.
SELECT DISTINCT unnest(map_keys(machine.labels)) AS label
FROM events
WHERE type IN ('NodeAdded', 'NodeUpdated')
ORDER BY label
