-- One row per ask that was rejected from $first up to $last and named this application, latest first.
SELECT count(*) OVER () AS total, key, seq, time_ms, text
FROM name_uses
WHERE app = $name AND kind = 'ask' AND outcome = 'rejected' AND seq BETWEEN $first AND $last
ORDER BY seq DESC
LIMIT $limit OFFSET $offset
