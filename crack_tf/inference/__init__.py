"""Whole-image inference for segmenters, classifiers and detectors."""
