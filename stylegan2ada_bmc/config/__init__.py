"""Settings and presets. Nothing here imports torch, so that --help is quick."""
