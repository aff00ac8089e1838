"""How a derived nest uses tensor cores: its intrinsics, their fragments and their shared tiles."""
