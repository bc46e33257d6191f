"""Teams: several arms at one table, which consult each other, delegate and share the space."""
