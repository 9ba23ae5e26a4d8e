"""Dust and other damage: where the image hides the tissue, and which segments continue each other across it."""
