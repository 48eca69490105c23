"""How a report is drawn. What it says is decided in `content`, and is the same in each format."""
