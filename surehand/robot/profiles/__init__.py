"""The built-in robot profiles, as TOML files, and the camera presets."""
