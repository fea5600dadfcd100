"""One job class per flow: the TOML file, the flow's parameter and the Python interface."""
