"""Runs the models on photos, in batches, and stores the results of a survey."""
