-- One row per beginning or end of a wait or a run that an import inferred.
SELECT ask_seq, seq, type
FROM events
WHERE inferred AND type IN ('AskSubmitted', 'Allocated', 'AskWithdrawn', 'Released')
