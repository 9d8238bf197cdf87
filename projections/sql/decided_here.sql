-- One row if this scheduler decided the log, and none for an import. A redacted copy keeps the budget of its source.
SELECT true FROM events
WHERE log_name = $log AND type = 'CycleCommitted' AND coalesce(cycle.engine, cycle.budget) IS NOT NULL LIMIT 1
