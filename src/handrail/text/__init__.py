"""What users read, worded in one place."""
