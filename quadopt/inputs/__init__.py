"""Every check on caller input."""
