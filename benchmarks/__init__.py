"""Measurements of speed and detection. docs/benchmarks.md has the commands and the results."""
