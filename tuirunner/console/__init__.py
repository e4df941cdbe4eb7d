"""The Textual console: screens and widgets, with no scheduling logic and no SQL."""
