-- One row per leaf queue and resource: what work that ended in preemption held, in stored units times ms.
SELECT queue, resource, sum(change::HUGEINT * ($end_ms - greatest(epoch_ms(time), $start_ms)))
FROM allocation_changes
WHERE epoch_ms(time) < $end_ms AND NOT placeholder
    AND ask_seq IN (SELECT ask_seq FROM events WHERE type = 'Released' AND reason = 'PREEMPTED_BY_SCHEDULER')
GROUP BY ALL
