"""From signalling to stays to the next place."""
