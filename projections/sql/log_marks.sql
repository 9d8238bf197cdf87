-- One row per given seq: the id of the log that it opens, or the hash of the cycle that it commits.
SELECT seq, coalesce(log.log_id, cycle.sha256)
FROM read_parquet($files, union_by_name = true, hive_partitioning = false)
WHERE seq IN (SELECT unnest($seqs))
