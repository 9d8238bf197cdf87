-- The asks that can run on one node only.
SELECT ask_seq, ask.required_node AS node
FROM events
WHERE type = 'AskSubmitted' AND ask_seq = seq AND ask.required_node IS NOT NULL
