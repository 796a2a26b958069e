"""The controller that repairs and updates workers. `decision/` decides, and the rest is its input and output."""
