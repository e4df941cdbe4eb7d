"""The panes that the screen is made of."""
