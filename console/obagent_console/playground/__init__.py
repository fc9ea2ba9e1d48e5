"""Try a change: a trial of a prompt, a model or parameters, started from a page."""
