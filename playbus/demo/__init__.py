"""A toy shop and scripted agents, for `playbus demo`."""
