-- One row per ask. It waits up to `decided_seq`, and if it was placed it runs up to `end_seq`.
SELECT asks.app_seq, ask_seq, asks.key, asks.placeholder, asks.task_group, asks.resources, asks.node, asks.outcome,
    epoch_ms(asks.asked_at) AS asked_ms, decided_seq, epoch_ms(decided_at) AS decided_ms, asks.reason,
    end_seq, epoch_ms(allocations.ended_at) AS ended_ms, end_reason, end_detail
FROM asks LEFT JOIN allocations USING (ask_seq)
