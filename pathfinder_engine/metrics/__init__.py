"""Scores against a reference. Nothing that makes a reconstruction imports this."""
