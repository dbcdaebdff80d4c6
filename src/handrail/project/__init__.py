"""A project's identity and its journals, shared by all copies of its workspace."""
