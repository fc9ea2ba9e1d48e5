"""Frames, values and call records. Nothing here imports LangChain until a message is met."""
