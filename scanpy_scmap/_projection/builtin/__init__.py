"""The references that ship with the package, and the choice among them."""
