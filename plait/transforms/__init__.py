"""Rewrites above the scf level: conversions between levels, and the schedule directives."""
