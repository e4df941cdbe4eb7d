"""Job files, placeholders and crontabs, to and from the model."""
