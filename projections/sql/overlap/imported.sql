-- One row if the log is an import. A redacted copy of one has a parent, and counts as a log of its own.
SELECT true
FROM read_parquet($file, hive_partitioning = false)
WHERE seq = 1 AND log.origin = 'imported' AND log.parent_head IS NULL
