"""SENSE: extends a supervoxel into the image around it, to find the supervoxels that continue it."""
