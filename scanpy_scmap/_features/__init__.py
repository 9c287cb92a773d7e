"""Gene selectors, one to a file, and the statistics that they share."""
