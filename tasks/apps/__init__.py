"""From installs and usage to a person's attributes."""
