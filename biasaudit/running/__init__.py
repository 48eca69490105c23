"""Starting a run, carrying out its stages, and the finished objects of the Python API."""
