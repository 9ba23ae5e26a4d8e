"""Split suspects: neurons that end inside the volume."""
