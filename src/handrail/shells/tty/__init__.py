"""Drawing and asking on a terminal, for the conversation and the one-shot command alike."""
