"""The passes that `plait-opt` runs, as name -> "module:Class". Each is imported when it is used."""

PASSES: dict[str, str] = {}
