"""One function for each command, shared by every surface."""
