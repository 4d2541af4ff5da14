"""Triton kernels. Each is imported by its op on first use, and must equal that op's plain definition."""
