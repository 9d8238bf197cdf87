-- uses: required_nodes
-- How many asks reserve a node after each change, and how many of those could run elsewhere.
WITH steps AS (
    SELECT seq, node, if(type = 'Reserved', 1, -1) AS step, required.ask_seq IS NULL AS ordinary
    FROM events LEFT JOIN required_nodes required USING (ask_seq, node)
    WHERE type IN ('Reserved', 'Unreserved')
)
SELECT seq, node, step, sum(step) OVER so_far AS holders, sum(if(ordinary, step, 0)) OVER so_far AS ordinary_holders
FROM steps
WINDOW so_far AS (PARTITION BY node ORDER BY seq ROWS UNBOUNDED PRECEDING)
