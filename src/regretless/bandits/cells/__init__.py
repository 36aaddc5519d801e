"""The two ways in which `Continuum` cuts its range into cells: equal bins, and a tree."""
