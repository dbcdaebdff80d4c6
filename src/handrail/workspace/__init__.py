"""The workspace: its files, its running commands and its checkpoints."""
