"""Groups of cells: counting them, finding them by Ward linkage, and testing their marker genes."""
