-- title: Settings change only by whole reloads that move no work, and only an active leaf accepts applications.
-- needs: engine
-- uses: queue_settings
WITH loads AS (
    SELECT seq AS cause_seq FROM events WHERE type = 'ConfigLoaded'
), endings AS (
    SELECT seq, cause_seq FROM events WHERE type = 'PartitionConfigured'
), changes AS (
    -- Before the first ending, these are the built-in configuration.
    SELECT seq, cause_seq, type, queue, policy.dynamic
    FROM events
    WHERE type IN ('QueueConfigured', 'QueueRemoved', 'TemplateSet', 'LimitSet', 'LimitRemoved', 'GroupCharged',
        'PartitionConfigured') AND seq > (SELECT min(seq) FROM endings)
), outside AS (
    SELECT * FROM changes
    WHERE NOT EXISTS (FROM endings JOIN loads USING (cause_seq) WHERE cause_seq = changes.cause_seq AND seq >= changes.seq)
)
SELECT accepted.seq,
    concat('Application ', app, ' is accepted into ', queue, ', which ',
        CASE WHEN present IS NOT true THEN 'does not exist.' WHEN draining THEN 'is draining.' ELSE 'is no leaf.' END)
        AS message,
    [settings.seq, accepted.seq] AS evidence, 'fault' AS kind
FROM (SELECT seq, app, queue FROM events WHERE type = 'AppAccepted') accepted
ASOF LEFT JOIN queue_settings settings USING (queue, seq)
WHERE (present AND leaf AND NOT draining) IS NOT true
UNION ALL
SELECT cause_seq, 'This configuration was accepted, but not applied to its end.', [cause_seq], 'fault'
FROM loads ANTI JOIN endings USING (cause_seq)
UNION ALL
SELECT seq, concat('A reload changes no usage, yet this one moves ', key, '.'), [cause_seq, seq], 'fault'
FROM events SEMI JOIN loads USING (cause_seq)
WHERE type IN ('Allocated', 'Released', 'Resized', 'AskWithdrawn', 'ReleaseRequested')
UNION ALL
SELECT outside.seq,
    if(type = 'QueueRemoved', concat('Queue ', outside.queue, ' is deleted although the configuration lists it.'),
        concat('The settings of ', coalesce(outside.queue, 'the partition'), ' change outside any reload.')),
    [old.seq, outside.seq], 'fault'
FROM outside ASOF LEFT JOIN queue_settings old ON outside.queue = old.queue AND outside.seq > old.seq
WHERE CASE type WHEN 'QueueRemoved' THEN old.dynamic OR old.draining
    WHEN 'QueueConfigured' THEN outside.dynamic AND (old.present IS NOT true OR old.dynamic) END IS NOT true
