"""The flood-filling network: supervoxels from raw EM, their consensus, and agglomeration by resegmentation."""
