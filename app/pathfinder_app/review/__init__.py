"""Proofreading: what the edit log implies, the queues that follow from it, and the edits that change it."""
