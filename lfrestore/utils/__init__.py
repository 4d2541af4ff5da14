"""Paths, devices, memory and other plumbing that knows nothing of models."""
