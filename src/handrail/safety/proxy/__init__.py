"""The HTTP proxy through which commands, `fetch` and the browser reach hosts. It never opens TLS."""
