-- One row per kind of finding of the check that fills the braces: how many there are, and the earliest.
SELECT kind, count(*), min((seq::BIGINT, message::VARCHAR, evidence::BIGINT[]), $most)
FROM (
{check}
)
GROUP BY kind
