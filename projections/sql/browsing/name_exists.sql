-- One row if a name of these kinds is $name, or a key is of the pod $pod.
SELECT name
FROM known_names
WHERE list_contains($kinds::VARCHAR[], kind) AND (name = $name OR (kind = 'key' AND starts_with(name, $pod || '/')))
LIMIT 1
