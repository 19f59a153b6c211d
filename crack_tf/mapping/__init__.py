"""Registers overlapping photos, merges their findings by surface, and compares surveys."""
