"""Running a log again: its events, the state at any moment, and the proof that its decisions follow from its inputs."""
