-- One row per swap started, with the first ending that names both its sides.
WITH started AS (
    SELECT seq AS start_seq, ask_seq, key, node, resources, partner_seq, partner_key, partner_node
    FROM events WHERE type = 'ReplacementStarted'
), ended AS (
    SELECT ask_seq, partner_seq, min(seq) AS end_seq, arg_min(cause_seq, seq) AS end_cause_seq,
        arg_min(type = 'ReplacementConfirmed', seq) AS confirmed
    FROM events WHERE type IN ('ReplacementConfirmed', 'ReplacementReversed')
    GROUP BY ALL
)
SELECT * FROM started LEFT JOIN ended USING (ask_seq, partner_seq)
