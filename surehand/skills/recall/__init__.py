"""How memory guides an order: where the first frame is taken, and which calls come first."""
