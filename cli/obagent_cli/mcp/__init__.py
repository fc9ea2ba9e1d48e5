"""What `obagent mcp` offers a coding agent. It uses only the console's API."""
