"""Groups of a query's own cells: finding them among the unassigned ones, and what sets each apart."""
