"""Reading, writing and reshaping vector layers."""
