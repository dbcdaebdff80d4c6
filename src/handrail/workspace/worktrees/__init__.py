"""Copies of the workspace to work in, and bringing that work back."""
