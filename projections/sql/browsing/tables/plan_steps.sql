-- One row per planned start, which stands from `seq` up to `until_seq`. A gang's has no key.
SELECT app, queue, resources, coalesce(nodes, []) AS nodes, reason, plan_seq, seq,
    coalesce(end_seq, 9223372036854775807) AS until_seq,
    {'key': key, 'start_ms': epoch_ms(planned_start), 'seq': seq} AS plan
FROM plans
