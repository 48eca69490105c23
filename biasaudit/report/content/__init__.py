"""What a report says, as blocks that any format can draw."""
