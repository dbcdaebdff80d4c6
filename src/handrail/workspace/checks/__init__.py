"""Running the project's checks, and proving what a change did to them."""
