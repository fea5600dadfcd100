"""Serving the flows: Prefect's server, deployments and schedules."""
