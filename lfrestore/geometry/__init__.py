"""A light field's geometry: the order of its views, and its disparity."""
