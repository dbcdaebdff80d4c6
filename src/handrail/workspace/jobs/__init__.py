"""Commands, and the jobs that they become when they keep running."""
