"""Reads MLIR's text into xDSL operations."""

from plait.parser.driver import parse, parse_file, parse_text

__all__ = ["parse", "parse_file", "parse_text"]
