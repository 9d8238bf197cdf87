-- uses: queue_lineage queue_settings
-- A meter is a queue, or a user or group within one, that has a max or a limit at some time. These are the meters
-- that an application counts against from its acceptance, and from each change of its group.
WITH tenures AS (
    SELECT seq, app, queue AS leaf, "user", charged_group,
        if(type = 'GroupCharged', lag(seq) OVER (PARTITION BY app ORDER BY seq), NULL) AS replaces
    FROM events
    WHERE type IN ('AppAccepted', 'GroupCharged')
), metered AS (
    SELECT queue, 'queue' AS holder FROM queue_settings WHERE cardinality(max) > 0 OR max_apps > 0
    UNION
    SELECT queue, if("user" IS NULL, 'group', 'user') FROM events WHERE type = 'LimitSet'
), listed AS (
    SELECT leaf, list({'queue': queue, 'holder': holder}) AS meters FROM queue_lineage JOIN metered USING (queue) GROUP BY leaf
)
SELECT seq, app, replaces,
    [{'queue': each_one.queue, 'holder': each_one.holder,
        'name': CASE each_one.holder WHEN 'user' THEN "user" WHEN 'group' THEN charged_group ELSE each_one.queue END}
        FOR each_one IN meters IF each_one.holder <> 'group' OR charged_group IS NOT NULL] AS meters
FROM tenures LEFT JOIN listed USING (leaf)
