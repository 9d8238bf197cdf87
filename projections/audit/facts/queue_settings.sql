-- A queue's settings from each change on.
SELECT seq, queue, type = 'QueueConfigured' AS present, policy.leaf, policy.dynamic, policy.draining, quota.max,
    quota.guaranteed, quota.max_apps, policy.backoff_delay_ms, policy.quota_delay_ms,
    lag(policy.quota_delay_ms) OVER (PARTITION BY queue ORDER BY seq) AS old_quota_delay_ms
FROM events
WHERE type IN ('QueueConfigured', 'QueueRemoved')
