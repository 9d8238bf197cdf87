-- Like allocation_changes, for the billing units that an ask's tag says Slurm charged for it.
SELECT seq, time, ask_seq, app, key, node, queue, "user", task_group, placeholder,
    'billing' AS resource, if(type = 'Released', -units, units) AS change
FROM events JOIN (
    SELECT seq AS ask_seq, try_cast(tags['slurm/billing'] AS BIGINT) AS units
    FROM events
    WHERE type = 'AskSubmitted' AND units > 0 AND resources['billing'] IS NULL
) USING (ask_seq)
WHERE type IN ('Allocated', 'Released')
