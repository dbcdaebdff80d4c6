"""The same agent in a browser."""
