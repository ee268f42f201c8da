"""The study behind docs/choosing.md: its protocol, its per-run numbers, and the tables made from them."""
