-- One row per thing that a check may need: whether this log has it, and what to say if not.
WITH found AS (
    SELECT bool_or(coalesce(cycle.engine, cycle.budget) IS NOT NULL) AS engine,  -- A redacted copy keeps the budget.
        bool_or(type = 'PartitionConfigured') AS config,
        bool_or(type = 'LogOpened' AND log.origin = 'imported') AS imported
    FROM events
    WHERE type IN ('LogOpened', 'PartitionConfigured', 'CycleCommitted')
)
SELECT 'engine', engine, 'This scheduler did not decide the log, so it has no timers and no reported totals.' FROM found
UNION ALL
SELECT 'config', config, 'The log has no queue configuration.' FROM found
UNION ALL
SELECT 'beginning', engine AND NOT imported, 'The log was imported, and may begin in the middle of what it describes.' FROM found
