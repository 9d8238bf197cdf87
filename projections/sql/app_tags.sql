-- One row per tag name that any application was submitted with.
SELECT DISTINCT unnest(map_keys(tags)) AS tag
FROM events
WHERE type = 'AppSubmitted'
ORDER BY tag
