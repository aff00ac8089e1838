"""An example plugin: a dialect, a pass and its lowerings. pyproject.toml offers them to plait."""
