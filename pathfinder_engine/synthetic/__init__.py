"""Generated tissue, for the demo and for tests."""
