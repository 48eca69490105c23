"""Reading, writing, downloading and caching files."""
