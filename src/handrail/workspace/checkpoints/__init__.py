"""Snapshots of the workspace around each turn, and going back and forth between them."""
