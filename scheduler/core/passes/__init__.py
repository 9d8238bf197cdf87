"""The three passes that place asks, tried in this order for each decision: reserved, swap, normal."""
