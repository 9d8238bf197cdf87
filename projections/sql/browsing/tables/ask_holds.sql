-- One row per reason for which a pending ask was held, from `seq` up to `until_seq`.
SELECT app_seq, key, ask_seq, held, seq,
    least(lead(seq, 1, 9223372036854775807) OVER (PARTITION BY ask_seq ORDER BY seq), decided_seq) AS until_seq
FROM ask_demands JOIN ask_lives USING (ask_seq)
QUALIFY held IS NOT NULL
