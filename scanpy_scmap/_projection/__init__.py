"""The kinds of index, and how each labels cells."""
