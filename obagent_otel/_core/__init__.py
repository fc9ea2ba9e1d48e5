"""Turns what a program does into spans. Nothing here imports LangChain until a message is met."""
