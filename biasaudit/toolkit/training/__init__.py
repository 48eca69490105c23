"""One training loop for any torch module. `loop.train` is where to start reading."""
