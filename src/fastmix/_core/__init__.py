"""The conventions that every public call shares."""
