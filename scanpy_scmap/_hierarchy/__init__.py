"""Cell types in a tree: from columns, a mapping, the Cell Ontology, or their distances."""
