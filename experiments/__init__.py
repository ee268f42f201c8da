"""The study behind docs/choosing.md: its sweeps, its per-run numbers, and the tables made from them."""
