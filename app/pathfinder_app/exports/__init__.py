"""Writes what a project holds to files that other tools read."""
