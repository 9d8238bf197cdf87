-- One row per application and task group, and one with a null app for all of them together.
SELECT log_name, app, app_seq, task_group, queue, "user",
    count(*) FILTER (NOT is_swap) AS asked,
    count(*) FILTER (outcome = 'replaced') AS replaced,
    count(*) FILTER (outcome = 'reversed') AS reversed,
    count(*) FILTER (outcome = 'timed_out') AS timed_out,
    count(*) FILTER (outcome = 'lost') AS lost,
    count(*) FILTER (outcome = 'open') AS open,
    count(*) FILTER (outcome = 'swapping') AS swapping,
    avg(swap_ms) / 1000 AS swap_mean_s, median(swap_ms) / 1000 AS swap_median_s, max(swap_ms) / 1000 AS swap_max_s
FROM outcomes
WHERE ($app IS NULL OR app = $app) AND ($queue IS NULL OR starts_with(queue || '.', $queue || '.'))
GROUP BY GROUPING SETS ((log_name, app, app_seq, task_group, queue, "user"), ())
ORDER BY log_name NULLS FIRST, app_seq NULLS FIRST, app NULLS FIRST, task_group
