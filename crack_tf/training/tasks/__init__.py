"""The parts of a training run that differ between segmenters, classifiers and detectors."""
