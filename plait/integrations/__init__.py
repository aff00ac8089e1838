"""Ways into plait from other frameworks. Each module needs the extra of its name."""
