"""Events and records as pydantic models. No I/O."""
