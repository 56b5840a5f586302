"""What each kind of network is asked to give, and how its answers are faulted."""
