"""Mirrors a journal to MLflow. It is the only code that imports MLflow."""
