"""The general passes that upstream also has. A compile needs none of them."""
