"""Dimension-aware semantic verification: within a section by PEC, across sections by ASP."""
