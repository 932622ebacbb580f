"""The four workers. Each takes a batch of events and returns events; none knows how they travel."""
