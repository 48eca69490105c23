"""How a report is drawn. No format decides anything."""
