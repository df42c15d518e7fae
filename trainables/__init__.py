"""Models from camera geometry in plain torch. They need neither the platform, Ray nor MLflow."""
