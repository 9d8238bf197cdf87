-- One row per line and step of $step_ms in which a queue's quota changed: what it then was. Step -1 is all before.
WITH lines AS (
    SELECT seq, epoch_ms(time) AS time_ms, unnest(['max', 'guaranteed']) AS line,
        unnest([max[$resource], guaranteed[$resource]]) AS amount
    FROM quotas
    WHERE kind = 'queue' AND queue = $queue
    UNION ALL
    SELECT seq, time_ms, 'capacity', amount FROM cluster_capacity WHERE resource = $resource AND $queue = 'root'
)
SELECT line, if(time_ms < $start_ms, -1, (time_ms - $start_ms) // $step_ms) AS step, arg_max_null(amount, seq)
FROM lines
GROUP BY ALL
