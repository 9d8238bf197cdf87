-- The decisions that take free room on a node: ordinary placements, and swaps bound for another node.
SELECT seq, node, ask_seq
FROM events
WHERE (type = 'Allocated' AND reason = 'scheduled') OR (type = 'ReplacementStarted' AND node <> partner_node)
