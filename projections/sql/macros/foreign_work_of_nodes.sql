-- One row per report of another scheduler's work. It stands until its key is reported again, or its node leaves.
CREATE OR REPLACE MACRO foreign_work_of_nodes() AS TABLE
WITH reports AS (
    SELECT seq, key, node, resources, ask.ports, lead(seq) OVER (PARTITION BY key ORDER BY seq) AS next_seq
    FROM events
    WHERE type = 'ForeignAllocationReported' OR (type = 'ReleaseReported' AND app IS NULL)
)
SELECT reports.* EXCLUDE (next_seq), least(next_seq, gone.seq) AS end_seq
FROM reports
ASOF LEFT JOIN (SELECT seq, node FROM events WHERE type = 'NodeLeft') gone
    ON reports.node = gone.node AND reports.seq < gone.seq
WHERE reports.node IS NOT NULL
