-- One row per queue and resource that changed in one part of the log: the level at the part's end.
SELECT queue, resource, arg_max(allocated, seq)::HUGEINT
FROM read_parquet($file, hive_partitioning = false)
GROUP BY ALL
