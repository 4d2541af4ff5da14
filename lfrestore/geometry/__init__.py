"""A light field's geometry, estimated without a network: the order of its views, their exposure, and disparity."""
