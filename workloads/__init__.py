"""Where inputs come from when no live cluster sends them: scenario files, traces and other schedulers' history."""
