"""From a table of states to the features of the main job."""
