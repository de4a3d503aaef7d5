"""Timings, which no test depends on. docs/performance.md holds their current results."""
