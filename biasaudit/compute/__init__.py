"""Devices, the processes that share the work, and progress."""
