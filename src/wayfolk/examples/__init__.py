"""Generated raw files and a job for each flow."""
