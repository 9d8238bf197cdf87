-- The rows of queue_usage for one part of the log, given each level at the part's start.
WITH opening AS (
    SELECT unnest($queues::VARCHAR[]) AS queue, unnest($resources::VARCHAR[]) AS resource,
        unnest($levels::HUGEINT[]) AS level
), changes AS MATERIALIZED (
    SELECT seq, time, queue AS leaf, resource, change, placeholder FROM allocation_changes
), names AS (
    SELECT leaf, string_split(leaf, '.') AS path FROM (SELECT DISTINCT leaf FROM changes)
), lineage AS (
    SELECT leaf, array_to_string(path[:depth], '.') AS queue
    FROM (SELECT *, generate_subscripts(path, 1) AS depth FROM names)
)
SELECT seq, time, queue, resource,
    -- Parquet has no 128-bit integer, and DuckDB would write a HUGEINT as a DOUBLE.
    (coalesce(level, 0) + sum(change) OVER so_far)::DECIMAL(38, 0) AS allocated, change, placeholder
FROM changes JOIN lineage USING (leaf) LEFT JOIN opening USING (queue, resource)
WINDOW so_far AS (PARTITION BY queue, resource ORDER BY seq ROWS UNBOUNDED PRECEDING)
ORDER BY seq, queue, resource
