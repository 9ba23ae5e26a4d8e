"""Geometry, volumes, skeletons, meshes and the segment graph. Nothing here imports torch."""
