-- title: Every node, queue, application and ask that an event names exists at that moment, and none is created twice.
-- uses: ask_records
-- An event about an ask is held to the ask's own application, queue and node by asks-keep-identity.
WITH mentions AS NOT MATERIALIZED (
    SELECT seq, type, 'Node' AS what, node AS name,
        CASE type WHEN 'NodeAdded' THEN 1 WHEN 'NodeLeft' THEN -1 END AS change
    FROM events
    WHERE node IS NOT NULL AND type NOT IN ('Rejected', 'Ignored', 'AskSubmitted', 'ReleaseRequested', 'Released')
    UNION ALL
    SELECT seq, type, 'Application', app,
        CASE WHEN type = 'AppAccepted' THEN 1 WHEN type = 'AppLeft' OR state IN ('Completed', 'Failed') THEN -1 END
    FROM events
    WHERE app IS NOT NULL AND type IN ('AppAccepted', 'AppStateChanged', 'AppLeft', 'AppRemoved', 'GroupCharged',
        'AskSubmitted', 'TimerSet', 'TimerCancelled', 'TimerFired')
    UNION ALL
    SELECT seq, type, 'Queue', queue, CASE type WHEN 'QueueConfigured' THEN 1 WHEN 'QueueRemoved' THEN -1 END
    FROM events
    WHERE queue IS NOT NULL AND type IN ('QueueConfigured', 'QueueRemoved', 'AppAccepted', 'UsageReported', 'LimitSet',
        'LimitRemoved', 'TemplateSet', 'QuotaEnforced', 'TimerSet', 'TimerCancelled', 'TimerFired')
), changes AS MATERIALIZED (
    -- `life` is the seq that created the name or, negated, ended it.
    SELECT seq, what, name, change * seq AS life FROM mentions WHERE change IS NOT NULL
), first_lives AS (
    SELECT what, name, min(seq) FILTER (life > 0) AS born_seq, min(seq) FILTER (life < 0) AS ended_seq
    FROM changes GROUP BY ALL
), suspects AS (
    -- Most names live once, which spares sorting their mentions.
    SELECT mentions.* FROM mentions LEFT JOIN first_lives USING (what, name)
    WHERE born_seq IS NULL OR seq < born_seq OR seq > ended_seq OR (change = 1 AND seq > born_seq)
), lives AS (
    SELECT suspects.*, life
    FROM suspects ASOF LEFT JOIN changes
        ON suspects.what = changes.what AND suspects.name = changes.name AND suspects.seq > changes.seq
), about_asks AS (
    SELECT seq, type, key, ask_seq FROM events
    WHERE type NOT IN ('Rejected', 'Ignored') AND ask_seq <> seq
)
SELECT seq, concat(type, ' names ', lower(what), ' ', name, ', which ',
    CASE WHEN life > 0 THEN 'already exists.' WHEN life < 0 THEN 'has ended.' ELSE 'does not exist.' END) AS message,
    [abs(life)] AS evidence, 'fault' AS kind
FROM lives
WHERE if(change = 1, life > 0 AND what <> 'Queue', coalesce(life, 0) <= 0)
UNION ALL
SELECT seq,
    concat(type, ' names ask ', about_asks.key, ', which ', if(ended_seq < seq, 'has ended.', 'does not exist.')),
    [ask.ask_seq, ended_seq], 'fault'
FROM about_asks LEFT JOIN ask_records AS ask ON about_asks.ask_seq = ask.ask_seq
-- A swap's partner is for the checks of swaps, as a replaced placeholder ends before its swap does.
WHERE ask.ask_seq IS NULL OR ask.ask_seq > seq OR ended_seq < seq
