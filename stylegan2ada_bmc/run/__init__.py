"""A run's life: its plan, its directory, its processes and its loop."""
