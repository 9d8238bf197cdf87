-- One row per change of one queue's use of one resource, parents too. A swap is two changes at one time: the
-- placeholder's release, then the real allocation.
--   seq: the event that changed it
--   time: when
--   queue: the queue
--   resource: the resource type
--   allocated: the level after it
--   change: the difference
--   placeholder: whether a placeholder made the change
-- load_queue_usage.sql computes the rows.
SELECT seq, time, queue, resource, allocated::HUGEINT AS allocated, change, placeholder
FROM read_parquet(usage_files(), hive_partitioning = false)
