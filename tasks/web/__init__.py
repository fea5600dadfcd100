"""Features from web logs."""
