"""From files and frames to tables whose errors name the file and the line."""
