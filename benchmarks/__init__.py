"""Speed beside NVIDIA's checkouts, and memory. docs/performance.md says how to run them."""
