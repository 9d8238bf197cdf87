-- uses: app_meters
-- What a meter allows from each change on. A user with no limit of their own has that of `*`.
WITH meters AS (
    -- In one SELECT, DuckDB would take DISTINCT of the first field alone.
    SELECT DISTINCT * FROM (SELECT unnest(meters, recursive := true) FROM app_meters)
), names AS (
    SELECT *, unnest(list_distinct([name, if(holder = 'user', '*', name)])) AS named FROM meters
), limits AS (
    SELECT seq, queue, kind AS holder, coalesce("user", charged_group) AS named,
        {'applies': NOT removed, 'max': max, 'max_apps': max_apps} AS setting
    FROM quotas
    WHERE kind <> 'queue'
), both_limits AS (
    SELECT seq, queue, holder, name,
        last_value(if(named = name, setting, NULL) IGNORE NULLS) OVER so_far AS own,
        last_value(if(named = name, NULL, setting) IGNORE NULLS) OVER so_far AS fallback
    FROM names JOIN limits USING (queue, holder, named)
    WINDOW so_far AS (PARTITION BY queue, holder, name ORDER BY seq ROWS UNBOUNDED PRECEDING)
)
SELECT seq, queue, holder, name, if(own.applies, own.max, fallback.max) AS max,
    nullif(if(own.applies, own.max_apps, fallback.max_apps), 0) AS max_apps
FROM both_limits
UNION ALL
SELECT seq, queue, 'queue', queue, max, nullif(max_apps, 0) FROM quotas WHERE kind = 'queue'
