-- One row per change of one queue's use of one resource, parents too. load_queue_usage.sql computes the rows.
SELECT seq, time, queue, resource, allocated::HUGEINT AS allocated, change, placeholder
FROM read_parquet(usage_files(), hive_partitioning = false)
