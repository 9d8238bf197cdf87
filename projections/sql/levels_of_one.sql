-- queue_usage of the only log, less its slow cast.
FROM read_parquet(log_1.usage_files(), hive_partitioning = false)
