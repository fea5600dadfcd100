"""Stream a file's rows into the workspace, pseudonymised."""
