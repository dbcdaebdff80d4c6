"""Messages, events, the loop and the tool registry. Knows no vendor, disk or screen."""
