"""The command line. Each command has one file, which parses its arguments, calls the library and prints."""
