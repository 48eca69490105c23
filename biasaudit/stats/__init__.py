"""Statistics, intervals and tests, on arrays alone. docs/statistics.md explains each method."""
