"""Features from calls and messages."""
