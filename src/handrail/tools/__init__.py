"""What the model can call: thin functions over the workspace, behind the guard."""
