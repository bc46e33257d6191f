"""Grounders: models that score how well each object in a picture fits the user's words."""
