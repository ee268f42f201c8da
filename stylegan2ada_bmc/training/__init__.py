"""From flags to a finished run. docs/architecture.md says which file does what."""
