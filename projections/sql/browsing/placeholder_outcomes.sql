-- One row per outcome: how many placeholders had it after $seq.
SELECT if(end_seq <= $seq, outcome, 'open'), count(*)
FROM placeholder_lives
WHERE ask_seq <= $seq AND ($app IS NULL OR app = $app) AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
GROUP BY ALL
