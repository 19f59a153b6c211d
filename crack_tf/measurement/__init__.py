"""Crack centerlines, widths, image quality and scale."""
