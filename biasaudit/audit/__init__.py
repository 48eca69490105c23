"""From an audit file to a plan that has been validated in full."""
