"""Helpers for paths, devices, memory, threads and tables, which depend on nothing else in the package."""
