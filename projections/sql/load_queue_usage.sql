-- The rows of queue_usage for one part of the log, given each level at the part's start.
-- A change gives a row for each queue above it, so those rows are summed and sorted under numbers, not names.
WITH opening AS (
    SELECT unnest($queues::VARCHAR[]) AS queue, unnest($resources::VARCHAR[]) AS resource,
        unnest($levels::HUGEINT[]) AS level
), changes AS MATERIALIZED (
    SELECT seq, time, queue AS leaf, resource, change, placeholder FROM allocation_changes
), lineage AS MATERIALIZED (
    SELECT leaf, resource, array_to_string(path[:depth], '.') AS queue,
        dense_rank() OVER (ORDER BY queue, resource)::INT AS meter
    FROM (
        SELECT *, string_split(leaf, '.') AS path, generate_subscripts(path, 1) AS depth
        FROM (SELECT DISTINCT leaf, resource FROM changes)
    )
), meters AS (
    SELECT list(queue ORDER BY meter) AS queues, list(resource ORDER BY meter) AS resources,
        list(coalesce(level, 0) ORDER BY meter) AS levels
    FROM (SELECT DISTINCT meter, queue, resource FROM lineage) LEFT JOIN opening USING (queue, resource)
), summed AS (
    SELECT seq, time, meter, change, placeholder,
        sum(change) OVER (PARTITION BY meter ORDER BY seq ROWS UNBOUNDED PRECEDING) AS gained
    FROM changes JOIN lineage USING (leaf, resource)
    ORDER BY seq, meter
)
SELECT seq, time, (SELECT queues FROM meters)[meter] AS queue, (SELECT resources FROM meters)[meter] AS resource,
    -- Parquet has no 128-bit integer, and DuckDB would write a HUGEINT as a DOUBLE.
    ((SELECT levels FROM meters)[meter] + gained)::DECIMAL(38, 0) AS allocated, change, placeholder
FROM summed
