"""What must hold in any log, as SQL over its events alone."""
