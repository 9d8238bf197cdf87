-- One row: how many of the commits that end the exported files are the log's own. A commit's hash covers all before it.
SELECT count(*)
FROM (
    SELECT seq, epoch_ms(time), cycle.sha256
    FROM read_parquet($files, union_by_name = true, hive_partitioning = false)
    WHERE seq IN (SELECT unnest($ends))
    INTERSECT
    SELECT seq, epoch_ms(time), cycle.sha256 FROM events WHERE seq IN (SELECT unnest($ends))
)
