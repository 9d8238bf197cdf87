"""Works out what SQL can tell about a log: a second account of the cluster, computed from events alone."""
