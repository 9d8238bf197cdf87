-- title: The source of an imported log does not contradict itself. History that is missing is listed.
SELECT seq, coalesce(nullif(text, ''), 'The source contradicts itself.') AS message, []::BIGINT[] AS evidence,
    'fault' AS kind
FROM events WHERE type = 'Discrepancy'
UNION ALL
SELECT seq, coalesce(nullif(text, ''), concat('History is missing (', reason, ').')), [], 'gap'
FROM events WHERE type = 'Gap'
