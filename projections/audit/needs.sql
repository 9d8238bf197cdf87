-- One row per thing that a check may need: whether this log has it, and what to say if not.
WITH found AS (
    SELECT bool_or(coalesce(cycle.engine, cycle.budget) IS NOT NULL) AS engine,  -- A redacted copy keeps the budget.
        bool_or(type = 'PartitionConfigured') AS config
    FROM events
    WHERE type IN ('PartitionConfigured', 'CycleCommitted')
)
SELECT 'engine', engine, 'Another scheduler decided this: the log has no timers, causes or reported totals to judge by.'
FROM found
UNION ALL
SELECT 'config', config, 'The log has no queue configuration.' FROM found
