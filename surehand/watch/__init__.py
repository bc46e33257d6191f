"""A page that shows what the controller believes, while it runs or from a record."""
