"""From a model to rows, from rows to statistics and changes, and from those to a verdict."""
