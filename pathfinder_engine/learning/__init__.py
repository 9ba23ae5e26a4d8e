"""What every network shares: devices, checkpoints, the training loop and the image trunk."""
