"""The command line, the MCP server and the report. They only render results."""
