"""One task: the answer on stdout, and all else on stderr."""
