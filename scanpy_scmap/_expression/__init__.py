"""Expression values: their scale, gene names, cell types as codes, and normalisation."""
