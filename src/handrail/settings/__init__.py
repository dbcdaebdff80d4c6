"""The table of settings, and the places their values come from."""
