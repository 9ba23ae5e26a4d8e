"""The ranker: one probability from all the evidence about a pair, and the automatic result that follows."""
