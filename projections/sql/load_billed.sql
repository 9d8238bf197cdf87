-- One row if any ask in one part of the log has billing units.
SELECT true
FROM read_parquet($file, hive_partitioning = false)
WHERE type = 'AskSubmitted' AND tags['slurm/billing'] IS NOT NULL
LIMIT 1
