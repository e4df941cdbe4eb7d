"""The parts of a screen. Each is given its data, and reports the mouse by posting messages."""
