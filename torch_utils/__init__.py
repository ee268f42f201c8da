"""The names that scripts import from NVIDIA's `torch_utils`."""
