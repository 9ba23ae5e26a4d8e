"""What proofreaders do by hand: cutting a supervoxel, splitting a neuron, and finding a path through one."""
