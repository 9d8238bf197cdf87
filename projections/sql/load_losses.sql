-- One row per accepted loss in one part of the log: where it is recorded, and how many events are gone.
SELECT seq, coalesce(log.lost, 0)
FROM read_parquet($file, hive_partitioning = false)
WHERE type = 'LossAccepted'
ORDER BY seq
