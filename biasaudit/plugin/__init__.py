"""The contract between the core and a plugin."""
