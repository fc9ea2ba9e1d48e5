"""Score definitions, and how annotations add up to a score."""
