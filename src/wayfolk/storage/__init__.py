"""The workspace: key, stored tables and model versions."""
