"""One Prefect flow per paper. Flows only wire tasks."""
