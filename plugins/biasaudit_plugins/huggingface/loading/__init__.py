"""From a hub name, a folder or a model in memory to a model that can be audited."""
