"""Job files, settings and themes, to and from the model; text made safe to show."""
