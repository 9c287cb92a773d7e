"""From an AnnData to plain arrays, and results back. Only this package knows our keys."""
