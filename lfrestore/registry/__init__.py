"""Models by name: their specs, metadata and listing."""
