"""`tapelaws train`: the loop around the small GPT, its checkpoints, and what it leaves for people to read."""
