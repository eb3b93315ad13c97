"""index.html: its sections, their computed sentences and their tables."""
