"""The last nodes of every flow: the model version, the report and the output."""
