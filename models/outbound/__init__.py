"""What belongs to the outbound paper alone. Its stack is shared."""
