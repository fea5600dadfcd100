"""Estimators with scikit-learn's interface. They know nothing of Prefect or files."""
