"""From one row per person to the chance of an outcome."""
