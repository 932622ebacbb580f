"""The ledger, which is the truth, and the index, which is a view of it."""
