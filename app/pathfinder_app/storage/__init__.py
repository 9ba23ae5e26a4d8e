"""The database: the edit log, the latest precompute, the traces and the team."""
