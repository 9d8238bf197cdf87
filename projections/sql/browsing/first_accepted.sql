-- One row: the event that first accepted an application of this name, if any did.
SELECT min(app_seq) FROM app_steps WHERE app = $name
