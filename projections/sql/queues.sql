-- One row per queue that ever existed.
SELECT DISTINCT queue FROM events WHERE type = 'QueueConfigured'
