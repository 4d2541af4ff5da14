"""Rendered light fields with exact disparity."""
