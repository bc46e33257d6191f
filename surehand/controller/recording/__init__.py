"""Records a run, and plays the record back in place of a robot."""
