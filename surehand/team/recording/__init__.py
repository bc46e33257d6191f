"""Records a team's run, and replays each member from the record."""
