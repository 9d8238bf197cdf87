-- One row per thing that a check may need: whether this log has it, and what to say if not.
-- Where there is nothing to say, a log without the thing cannot break the rule, and the check passes at once.
WITH found AS (
    SELECT bool_or(coalesce(cycle.engine, cycle.budget) IS NOT NULL) AS engine,  -- A redacted copy keeps the budget.
        bool_or(type IN ('PolicyChanged', 'StartPlanned', 'PlanDropped')) AS backfill
    FROM events
    WHERE type IN ('CycleCommitted', 'PolicyChanged', 'StartPlanned', 'PlanDropped')
)
SELECT 'engine', engine, 'Another scheduler decided this: the log has no timers, causes or reported totals to judge by.'
FROM found
UNION ALL
SELECT 'backfill', backfill, NULL FROM found
UNION ALL
SELECT 'time-limits', EXISTS (FROM events WHERE ask.time_limit_s IS NOT NULL OR reason = 'TIME_LIMIT'), NULL
