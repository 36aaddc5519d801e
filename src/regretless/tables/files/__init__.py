"""Find the files that a source names, tell their formats, and get their bytes."""
