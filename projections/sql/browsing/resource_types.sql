-- One row per resource type that the log had named by $seq. Cores and memory come first.
SELECT resource FROM resource_types WHERE seq <= $seq ORDER BY resource <> 'vcore', resource <> 'memory', resource
