"""Pure functions from spans to rows: `steps` reads one span, `settling` a whole trace."""
