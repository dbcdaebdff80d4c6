"""The repository bot and batches: clients of `Conversation` that work with nobody to ask."""
