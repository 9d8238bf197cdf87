-- One row per plan that stood after $seq, oldest first.
SELECT queue, app, plan.key, resources, plan.start_ms, nodes, reason, plan_seq AS seq
FROM plan_steps
WHERE plan_steps.seq <= $seq AND $seq < until_seq
ORDER BY plan_seq
