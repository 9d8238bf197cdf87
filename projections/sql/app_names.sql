-- One row per name under which an application was ever accepted.
SELECT DISTINCT app FROM events WHERE type = 'AppAccepted' ORDER BY app
