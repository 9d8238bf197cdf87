-- uses: ask_demands ask_records swap_records
-- One row per port that is held on a node from `from_seq` up to `until_seq`: by an allocation, by a real ask during
-- its swap, or by foreign work, which has no `ask_seq`.
WITH own AS (
    SELECT ask_seq, key, node, placed_seq AS seq, ended_seq AS until_seq FROM ask_records WHERE placed_seq IS NOT NULL
    UNION ALL
    SELECT ask_seq, key, node, start_seq, end_seq FROM swap_records
), holds AS (
    SELECT ask_seq, key, node, own.seq, until_seq, ports
    FROM (FROM own WHERE ask_seq IN (SELECT ask_seq FROM ask_demands WHERE ports IS NOT NULL)) own
    ASOF JOIN ask_demands USING (ask_seq, seq)
    UNION ALL
    SELECT NULL, key, node, seq, end_seq, ports FROM foreign_work_of_nodes() WHERE ports IS NOT NULL
)
SELECT ask_seq, key, node, seq AS from_seq, coalesce(until_seq, 9223372036854775807) AS until_seq,
    unnest(ports, recursive := true)
FROM holds
