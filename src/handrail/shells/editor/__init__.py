"""The Agent Client Protocol, by which Zed, JetBrains and Neovim drive handrail."""
