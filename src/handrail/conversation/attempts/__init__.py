"""Several attempts at one task, each in a copy of the workspace, of which the best proven one is applied."""
