-- One row if any event has a resource of this name, in any case.
SELECT true FROM (SELECT unnest(map_keys(resources)) AS name FROM events) WHERE lower(name) = $name LIMIT 1
