-- One row per ask that waited. Work that was reported as running did not wait for this scheduler, and a job's later
-- stretches did not wait at all.
SELECT log_name, app, app_seq, ask_seq, queue, "user", placeholder, asked_at, decided_at, decided_seq, outcome, 0 AS idle_ms
FROM asks
ANTI JOIN resumed USING (log_name, ask_seq)
WHERE NOT (outcome = 'placed' AND epoch_ms(decided_at) < $before_ms AND reason IN ('restored', 'external'))
