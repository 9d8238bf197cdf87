"""A log's workload, played again under another set-up."""
