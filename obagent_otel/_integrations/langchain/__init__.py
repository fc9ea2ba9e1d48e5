"""Records what LangChain and LangGraph do inside a run, with no handler for the user to pass."""
