"""The product: commands, the HTTP and WebSocket API, jobs, the edit log and the review queue."""
