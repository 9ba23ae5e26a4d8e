"""Probe-EM: traces one neuron from a seed, by searching at skeleton tips (HSS) and verifying with SAM 2 (DASV)."""
