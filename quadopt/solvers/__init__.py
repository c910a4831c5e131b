"""The methods, the automatic choice among them, and the one loop that runs them."""
