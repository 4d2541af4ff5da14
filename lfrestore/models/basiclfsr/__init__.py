"""BasicLFSR's three networks, and an adapter for its model files."""
