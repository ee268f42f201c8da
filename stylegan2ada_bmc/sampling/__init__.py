"""Making images with a trained generator."""
