-- One row per event, in order.
SELECT * REPLACE (time::TIMESTAMP AS time, deadline::TIMESTAMP AS deadline, coalesce(placeholder, false) AS placeholder)
FROM read_parquet(event_files(), union_by_name = true, hive_partitioning = false)
