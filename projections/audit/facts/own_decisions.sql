-- One row if this scheduler decided the log, else none. A rule that another scheduler need not keep joins it.
SELECT true AS decided_here FROM events
WHERE type = 'CycleCommitted' AND coalesce(cycle.engine, cycle.budget) IS NOT NULL LIMIT 1
