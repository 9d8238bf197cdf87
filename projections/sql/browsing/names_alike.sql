-- One row per name of these kinds, for the $limit that are spelt most like $part.
SELECT name
FROM known_names
WHERE list_contains($kinds::VARCHAR[], kind)
ORDER BY jaro_similarity(lowered, lower($part)) DESC, name
LIMIT $limit
