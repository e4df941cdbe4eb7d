"""Jobs, their states and the values that every layer shares. No I/O."""
