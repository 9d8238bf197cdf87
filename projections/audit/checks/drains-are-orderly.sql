-- title: A drain moves no work, keeps the node's size, and ends only by a cancel, a removal, its deadline or an empty node.
-- needs: engine
-- uses: node_standing timer_steps
WITH drained AS (
    SELECT DISTINCT node FROM node_standing WHERE status = 'draining'
), tenants AS MATERIALIZED (
    SELECT seq, node, sum(CASE WHEN type IN ('Allocated', 'ReplacementStarted') THEN 1
        WHEN type = 'NodeDecommissionRequested' THEN 0 ELSE -1 END)
        OVER (PARTITION BY node ORDER BY seq ROWS UNBOUNDED PRECEDING) AS live
    FROM events SEMI JOIN drained USING (node)
    WHERE type IN ('Allocated', 'Released', 'NodeDecommissionRequested')
        OR (type IN ('ReplacementStarted', 'ReplacementConfirmed', 'ReplacementReversed') AND node <> partner_node)
), expiries AS (
    SELECT seq AS cause_seq, name AS node, true AS expired
    FROM timer_steps
    WHERE type = 'TimerFired' AND timer = 'decommission'
), endings AS (
    SELECT seq, cause_seq, node, key, if(type = 'NodeLeft', reason, detail) AS why
    FROM events
    WHERE type = 'NodeLeft' OR (type = 'Released' AND detail IN ('node-removed', 'drain-timeout'))
), emptied AS (
    SELECT DISTINCT commits.seq, node
    FROM (SELECT * FROM tenants WHERE live = 0) idle
    ASOF JOIN (SELECT seq FROM events WHERE type = 'CycleCommitted' AND EXISTS (FROM drained)) commits
        ON idle.seq < commits.seq
)
SELECT endings.seq,
    concat(if(key IS NULL, concat('Node ', endings.node, ' leaves'), concat(key, ' is taken off node ', endings.node)),
        ' as ', why, ', but ',
        CASE WHEN why IN ('removed', 'node-removed') THEN 'nobody removed the node.'
            WHEN status IS DISTINCT FROM 'draining' THEN 'the node is not draining.'
            WHEN why = 'drained' THEN 'work is still on it.' ELSE 'no deadline has fired.' END) AS message,
    [standing.seq, endings.seq] AS evidence, 'fault' AS kind
FROM endings
LEFT JOIN expiries USING (cause_seq, node)
ASOF LEFT JOIN node_standing standing ON endings.node = standing.node AND endings.seq > standing.seq
ASOF LEFT JOIN tenants ON endings.node = tenants.node AND endings.seq > tenants.seq
WHERE CASE WHEN why IN ('removed', 'node-removed') THEN status = 'stopping'
    ELSE status = 'draining' AND if(why = 'drained', live = 0, expired) END IS NOT true
UNION ALL
SELECT emptied.seq, concat('Node ', node, ' is draining and empty, but has not left.'),
    [standing.seq, tenants.seq, emptied.seq], 'fault'
FROM emptied ASOF JOIN tenants USING (node, seq) ASOF JOIN node_standing standing USING (node, seq)
WHERE live = 0 AND status = 'draining'
UNION ALL
SELECT seq, concat('Node ', node, if(type = 'NodeUpdated',
    ' is resized while it drains, so a cancel would not restore its capacity.', ' is put back, but was not draining.')),
    [seq], 'fault'
FROM node_standing
WHERE (type = 'NodeUpdated' AND sized AND status = 'draining') OR (type = 'NodeRecommissioned' AND old_status <> 'draining')
UNION ALL
SELECT seq, concat('Starting or cancelling a drain changes no usage, yet this one moves ', key, '.'), [cause_seq, seq], 'fault'
FROM events
WHERE type IN ('Allocated', 'Released', 'Resized', 'ReleaseRequested')
    AND cause_seq IN (SELECT seq FROM node_standing WHERE type IN ('NodeDecommissionRequested', 'NodeRecommissioned'))
