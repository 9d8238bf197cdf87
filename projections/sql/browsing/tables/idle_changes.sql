-- One row per change of what a placeholder holds of one resource.
SELECT app, queue, seq, epoch_ms(time) AS time_ms, resource, change
FROM allocation_changes
WHERE placeholder
