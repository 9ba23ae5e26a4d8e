"""Heuristic spatial search: what might continue a supervoxel, and what is not worth following."""
