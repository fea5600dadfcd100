"""Features as they stood at a time, from logs, calls, web visits and stays."""
