"""The names that scripts import from NVIDIA's `metrics`."""
