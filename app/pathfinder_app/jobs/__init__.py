"""Long work: importing, precomputing, evaluating and tracing."""
