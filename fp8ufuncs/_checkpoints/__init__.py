"""What we know of models: their folders, their layers, and the layouts of their scales."""
