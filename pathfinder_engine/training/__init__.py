"""Trains each of the pipeline's networks from labelled volumes, and chooses among their checkpoints."""
