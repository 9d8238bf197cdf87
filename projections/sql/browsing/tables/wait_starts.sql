-- When each wait began, as `waits` counts it. Its query is for logs with names, so this one is given an empty name.
WITH events AS NOT MATERIALIZED (
    SELECT *, '' AS log_name FROM main.events
), asks AS (
    SELECT *, '' AS log_name FROM main.asks
), applications AS (
    SELECT *, '' AS log_name FROM main.applications
)
SELECT app_seq, ask_seq, began_ms FROM (
{wait_starts}
)
