"""Joins the stages, from raw EM to supervoxels (`segmenting`) and from those to proposals (`reconstruction`).

Everything that touches voxels runs tile by tile into the dataset's cache. Only tables of supervoxels and pairs are
gathered. Methods named `_*_tile` run in worker processes, each of which gets a pickled copy of their object.
"""
