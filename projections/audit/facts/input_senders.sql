-- Who sent each input that can lead to a gain.
SELECT seq AS input_seq, request.actor, request.signer
FROM events
WHERE type IN ('ConfigLoaded', 'AppSubmitted', 'AskSubmitted', 'AskResized', 'ForeignAllocationReported', 'NodeCordoned')
    AND request IS NOT NULL
