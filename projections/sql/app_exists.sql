-- One row if an application of this name was ever accepted.
SELECT app FROM events WHERE type = 'AppAccepted' AND app = $app LIMIT 1
