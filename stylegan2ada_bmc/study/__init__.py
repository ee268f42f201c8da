"""Comparing runs, and sweeping over controllers and seeds."""
