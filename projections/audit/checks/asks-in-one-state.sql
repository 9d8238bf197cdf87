-- title: An ask is pending, in a swap, placed or ended, and moves only as its state allows; a key names one live ask.
-- uses: ask_records app_records own_decisions
WITH rules (type, by_swap, required, result) AS (
    VALUES ('AskSubmitted', false, NULL, 'pending'),
        ('Allocated', false, 'pending', 'placed'),
        ('Allocated', true, 'confirmed in a swap', 'placed'),
        ('AskWithdrawn', false, 'pending', 'ended'),
        ('Released', false, 'placed', 'ended'),
        ('ReplacementStarted', false, 'pending', 'in a swap'),
        ('ReplacementConfirmed', false, 'in a swap', 'confirmed in a swap'),
        ('ReplacementReversed', false, 'in a swap', 'pending'),
        ('Reserved', false, 'pending', 'pending'),
        ('PreemptionStarted', false, 'pending', 'pending'),
        ('PreemptionLapsed', false, 'pending', 'pending'),
        ('DemandReported', false, 'pending', 'pending')
), numbered AS (
    SELECT *, row_number() OVER (ORDER BY type, by_swap)::TINYINT AS rule FROM rules
), moves AS (
    SELECT seq, ask_seq, rule, lag(rule) OVER by_ask AS rule_before, lag(seq) OVER by_ask AS seq_before
    FROM events JOIN numbered
        ON events.type = numbered.type AND by_swap = (events.type = 'Allocated' AND reason IS NOT DISTINCT FROM 'swap')
    WHERE events.type <> 'AskSubmitted' OR ask_seq = seq
    WINDOW by_ask AS (PARTITION BY ask_seq ORDER BY seq)
), wrong AS (
    SELECT seq, ask_seq, seq_before, this.type, this.required, coalesce(prior.result, 'not submitted') AS state
    FROM moves JOIN numbered AS this USING (rule) LEFT JOIN numbered AS prior ON rule_before = prior.rule
    WHERE this.required <> coalesce(prior.result, 'not submitted')
), keys AS (
    SELECT ask_seq, key, lag(ask_seq) OVER by_key AS earlier_seq, lag(ended_seq) OVER by_key AS earlier_end_seq
    FROM ask_records SEMI JOIN (SELECT key FROM ask_records GROUP BY key HAVING count(*) > 1) USING (key)
    WINDOW by_key AS (PARTITION BY key ORDER BY ask_seq)
)
SELECT seq,
    concat(type, ' needs ask ', coalesce(key, concat('#', ask_seq)), ' to be ', required, ', but it is ', state, '.')
        AS message,
    [ask_seq, seq_before] AS evidence, 'fault' AS kind
FROM wrong LEFT JOIN ask_records USING (ask_seq)
UNION ALL
SELECT ask_seq, concat('Key ', key, ' is given to a new ask while an earlier one still has it.'), [earlier_seq], 'fault'
FROM keys WHERE earlier_seq IS NOT NULL AND coalesce(earlier_end_seq > ask_seq, true)
UNION ALL
SELECT placed_seq, concat('Ask ', key, ' is placed although its application ', ask.app, ' is failing.'), [failing_seq],
    'fault'
FROM ask_records AS ask JOIN app_records USING (app_seq) WHERE placed_seq > failing_seq AND EXISTS (FROM own_decisions)
