"""The `obagent` command and the MCP server."""
