"""Facts that need no compiled code."""
