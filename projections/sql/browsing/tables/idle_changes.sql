-- One row per change of what a placeholder in `outcomes` holds of one resource.
SELECT outcomes.log_name, outcomes.app, app_seq, outcomes.task_group, outcomes.queue, seq, epoch_ms(time) AS time_ms,
    resource, change
FROM allocation_changes AS changes
JOIN outcomes ON outcomes.log_name = changes.log_name AND placeholder_seq = ask_seq
WHERE placeholder AND NOT is_swap
