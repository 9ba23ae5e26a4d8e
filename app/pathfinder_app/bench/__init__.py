"""`pathfinder bench`: times real servers, through the interfaces that people use."""
