"""Frames, values and call records. LangChain is imported only when one of its objects is seen."""
