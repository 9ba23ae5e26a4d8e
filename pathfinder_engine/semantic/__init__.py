"""The semantic model: a class, such as axon or astrocyte, for every voxel."""
