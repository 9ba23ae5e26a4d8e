"""Combinatorial search: removes the edges of an agglomeration graph that would form implausible shapes.

Edges are a table of segments `a` and `b`, each pair once, with the `point_nm` where they meet and a `priority`.
"""
