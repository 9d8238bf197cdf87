-- One row per phase of a live application, from `seq` up to `until_seq`. `slot` is 1 if it counts against `max_apps`.
SELECT last_value(queue IGNORE NULLS) OVER life AS queue, state, slot, seq,
    lead(seq, 1, 9223372036854775807) OVER life AS until_seq
FROM app_phases
WINDOW life AS (PARTITION BY app ORDER BY seq ROWS UNBOUNDED PRECEDING)
QUALIFY state NOT IN ('Completed', 'Failed', 'Left')
