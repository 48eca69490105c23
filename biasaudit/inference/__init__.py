"""Intervals and tests for any statistic. docs/statistics.md explains and checks each method."""
