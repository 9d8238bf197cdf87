-- One row per report of another scheduler's work, which stands from `seq` up to `until_seq`.
SELECT key, node, resources, seq, coalesce(end_seq, 9223372036854775807) AS until_seq FROM foreign_work_of_nodes()
