"""Pure functions from spans to rows.

`steps` reads one span. `settling` takes a whole trace, and applies `hints`, `duplicates`,
`completing`, `roots` and `flow` in that order. `summary` then adds up runs and instances.
"""
