"""The PATHFINDER pipeline: arrays in, proposals out. Nothing here knows of the web or the database."""
