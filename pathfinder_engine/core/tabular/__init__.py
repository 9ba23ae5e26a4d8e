"""Readers for the tables that users import: file formats, column names, cell values and agglomerations."""
