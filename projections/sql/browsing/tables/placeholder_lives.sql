-- One row per placeholder asked for, with the event that ended it.
SELECT app, queue, ask_seq, placeholders.outcome, if(ask_lives.outcome = 'withdrawn', decided_seq, end_seq) AS end_seq
FROM placeholders JOIN ask_lives USING (ask_seq)
