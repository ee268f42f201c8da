"""The work of an iteration on a GPU, counted on meta tensors. Nothing here is a measurement."""
