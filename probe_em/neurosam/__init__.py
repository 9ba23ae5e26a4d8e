"""SAM 2.1 for EM: Meta's weights at a reduced input size, and the adapter that fine-tunes them."""
