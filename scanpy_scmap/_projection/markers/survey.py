"""A sample of one batch, classified with the help of its neighbourhoods."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scanpy_scmap._blocks.rows import Rows, Selection, positions_in
from scanpy_scmap._types import Floats, Positions

from .adaptation import adapt
from .blends import Blends
from .cells import Sample, evenly, logged, on_genes
from .classifier import Classifier
from .comparison import PSEUDOCOUNT, Comparison, Expectations, Profiles
from .droplets import Soup, depths
from .highest import largest
from .neighbors import Embedding, among_own_type, variable_genes
from .platforms import misleads
from .products import pooled
from .reference import SharedReference

N_NEW_GENES = 100
"""How many of the genes that are highest above every type's level join the comparison."""

_SPOT_PROBES = 500


@dataclass(frozen=True)
class Survey:
    """Arrays of cells have a row for each of the sample's, without its empty droplets."""

    soup: Soup
    rows: Positions
    """Which of the sample's barcodes these are."""
    features: Positions
    """The markers, then the query's variable genes."""
    surprise: Floats
    """For each shared gene: high where it varies in the sample, although no type expresses it much."""
    embedding: Embedding
    radii: Floats
    graph: sparse.csr_array
    classifier: Classifier
    plain_log_likelihoods: Floats
    log_likelihoods: Floats
    log_priors: Floats
    calls: Positions
    own_graph: sparse.csr_array
    """The neighbours that have the cell's own call."""
    n_detected: Positions
    """How many markers each cell shows."""
    expected: Expectations
    cells: Rows
    """Levels of the genes of `expected`."""
    on_groups: Rows | None
    """Levels of the genes that tell the tree's groups."""
    steps: Floats
    """What one count adds to each neighbourhood's mean."""
    blends: Blends
    holds_spots: bool
    is_misled: bool
    """Whether the markers tell something else than the types, such as their platforms."""

    @classmethod
    def of(cls, reference: SharedReference, sample: Sample, rng: np.random.Generator) -> Survey | None:
        """None if fewer than two cells show a marker."""
        markers = sample.on_genes(reference.markers)
        plain = reference.classifier.of_cells(logs := logged(markers), sample.n_jobs)
        counts = depths(markers, reference.total)
        soup = Soup.of(markers, counts, reference.total, reference.levels[:, reference.markers], plain.argmax(axis=1))
        usable = (np.diff(markers.indptr) > 0) & ~soup.is_empty(markers, counts)
        if usable.sum() < 2:
            return None
        sample, plain, n_detected = sample.take(usable), plain[usable], np.diff(markers.indptr)[usable]
        # In an order of their own, so that sorting the query changes nothing.
        order = np.lexsort((plain.max(axis=1), sample.n_genes(), n_detected))

        features = np.concatenate([reference.markers, variable_genes(sample, reference.markers)])
        highest = reference.levels.max(axis=0) + PSEUDOCOUNT
        new = largest(((sample.moments.means + PSEUDOCOUNT) / highest).astype(np.float32), N_NEW_GENES)
        own = np.setdiff1d(np.append(features, new), reference.compared)

        genes = np.append(reference.compared, own)
        cells, plain = sample.on_genes(genes).take(order), plain[order]
        of_features = Selection.of(positions_in(genes, len(reference.shared))[features], len(genes))
        n_types, n_jobs = len(np.unique(plain.argmax(axis=1))), sample.n_jobs
        embedding = Embedding.of(logged(on_genes(cells, of_features)), n_types, rng, n_jobs)
        graph, radii = embedding.neighbors(n_types, n_jobs)
        logs, weights = logs.take(rows := np.flatnonzero(usable)[order]), Rows.from_scipy(graph)
        classifier, log_likelihoods, log_priors = adapt(reference.classifier, logs, plain, weights, n_jobs)
        calls = (log_likelihoods + log_priors).argmax(axis=1)
        own_graph = among_own_type(graph, calls)
        blends = Blends(reference.levels[:, reference.markers], classifier)
        some = evenly(np.arange(len(calls)), _SPOT_PROBES)
        return cls(
            soup=soup,
            rows=rows,
            features=features,
            surprise=sample.excess / highest,
            embedding=embedding,
            radii=radii,
            graph=graph,
            classifier=classifier,
            plain_log_likelihoods=plain,
            log_likelihoods=log_likelihoods,
            log_priors=log_priors,
            calls=calls,
            own_graph=own_graph,
            n_detected=n_detected[order],
            expected=reference.expectations(own),
            cells=cells,
            on_groups=sample.on_genes(reference.groups.genes).take(order) if reference.groups else None,
            steps=own_graph.power(2) @ sample.steps()[order],
            blends=blends,
            holds_spots=blends.are_spots(log_likelihoods[some], cells.take(some)),
            is_misled=misleads(reference, sample, logs, weights, calls),
        )

    def sizes(self, cells: Positions) -> Positions:
        """How many of these cells have each call."""
        return np.bincount(self.calls[cells], minlength=len(self.expected.levels))

    @property
    def fits(self) -> Floats:
        """Each neighbourhood's mean log-likelihood of its call."""
        return self.own_graph @ self.log_likelihoods[np.arange(len(self.calls)), self.calls]

    def neighborhoods(self, cells: Rows, which: Positions) -> Profiles:
        """For some of the `cells`, the mean of their neighbours that have their own call."""
        return Profiles(pooled(self.own_graph, which, cells), self.calls[which], self.steps[which])

    def compare(self, cells: Positions) -> Comparison:
        """These cells' neighbourhoods beside their types."""
        return Comparison(self.neighborhoods(self.cells, cells), self.expected)
