"""What the model can call: thin functions over the workspace, which declare the access that they need."""
