-- One row per name of these kinds that contains $part in any letter case.
-- Those that are it or begin with it come first.
WITH found AS MATERIALIZED (
    SELECT DISTINCT name, lowered = lower($part) AS is_whole, starts_with(lowered, lower($part)) AS is_start
    FROM known_names
    WHERE contains(lowered, lower($part)) AND list_contains($kinds::VARCHAR[], kind)
)
SELECT (SELECT count(*) FROM found) AS total, name
FROM found
ORDER BY is_whole DESC, is_start DESC, length(name), name
LIMIT $limit
