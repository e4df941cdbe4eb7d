"""What a runner asks of the store: claims, lanes, timers and leases."""
