"""From the object that a user has to clean arrays: the matrix, its scale, gene names and labels."""
