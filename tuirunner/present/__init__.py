"""The words and the JSON that the command line and the console share."""
