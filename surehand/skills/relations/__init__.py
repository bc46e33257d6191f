"""Where a held object can be set down, and whether it arrived. Each kind of destination has one file."""
