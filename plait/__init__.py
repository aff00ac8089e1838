"""plait: a tensor compiler."""
