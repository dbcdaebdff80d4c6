"""The one object that runs a conversation for every shell, and all that a shell can do with it."""
