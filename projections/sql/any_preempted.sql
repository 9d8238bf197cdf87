-- One row if any allocation ended in preemption.
SELECT true FROM events WHERE type = 'Released' AND reason = 'PREEMPTED_BY_SCHEDULER' LIMIT 1
