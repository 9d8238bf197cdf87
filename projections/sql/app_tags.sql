-- One row per tag name that any application ever had.
SELECT DISTINCT unnest(map_keys(tags)) AS tag
FROM events
WHERE type IN ('AppSubmitted', 'AppTagsChanged')
ORDER BY tag
