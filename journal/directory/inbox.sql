-- One row per request that may still need an answer. AUTOINCREMENT keeps a position from being used twice.
CREATE TABLE IF NOT EXISTS requests (position INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL);

-- One row: which inbox this is, and the position up to which answered requests are deleted.
CREATE TABLE IF NOT EXISTS inbox (id TEXT NOT NULL, deleted INTEGER NOT NULL);
INSERT INTO inbox SELECT lower(hex(randomblob(16))), 0 WHERE NOT EXISTS (SELECT * FROM inbox);
INSERT INTO sqlite_sequence SELECT 'requests', 0 WHERE NOT EXISTS (SELECT * FROM sqlite_sequence);
