"""SHAPE: judges from surface points whether some supervoxels look like part of one neuron."""
