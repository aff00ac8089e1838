"""Errors and diagnostics."""
