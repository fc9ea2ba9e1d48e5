"""What `obagent mcp` offers a coding agent. It only reads, and only through the console."""
