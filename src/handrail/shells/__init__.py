"""Shells translate and draw; the thinking is done below them."""
