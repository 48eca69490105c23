"""Reports. One document of blocks is built for a result, and each format draws it."""
