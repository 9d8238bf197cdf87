-- Makes the table that copies.sql fills. It has a schema of its own, so that it is not listed among the views.
CREATE SCHEMA IF NOT EXISTS overlap;
CREATE OR REPLACE TABLE overlap.copies (
    log INT, app_seq BIGINT, next_seq BIGINT, app VARCHAR, slurm BOOL, cluster VARCHAR, run VARCHAR, state VARCHAR,
    job VARCHAR, "user" VARCHAR, queue VARCHAR, size BIGINT,
    accepted_ms BIGINT, start_ms BIGINT, end_ms BIGINT, ended BOOL, paused BOOL, nodes VARCHAR[],
    last_ms BIGINT, location VARCHAR
)
