"""What the queries of every feature share: rows as objects, and filters."""
