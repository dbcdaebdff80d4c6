"""The repository bot."""
