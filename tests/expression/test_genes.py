"""Gene names as people have them."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from scanpy_scmap._expression import species
from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._expression.matching import match_genes
from tests.helpers import assert_same_labels, dataset, dense, indexed, logged, projected


def renamed(adata, rename, **columns):
    """Genes under new names, with `.var` columns made from the old ones."""
    var = pd.DataFrame({name: adata.var_names.map(f) for name, f in columns.items()}, index=adata.var_names.map(rename))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique|Transforming to str index")
        return ad.AnnData(adata.X.copy(), obs=adata.obs.copy(), var=var)


def ensembl(symbol):
    return f"ENSG{int(symbol[1:]):011d}"


def pairs(query, reference):
    genes = [Genes.of(pd.DataFrame(index=names))[0] for names in (query, reference)]
    return {name: reference[i] for name, i in zip(query, match_genes(*genes).targets, strict=True) if i >= 0}


@pytest.mark.parametrize(
    ("query_naming", "reference_naming"),
    [
        ({"rename": ensembl, "feature_name": str}, {"rename": str}),
        ({"rename": str}, {"rename": ensembl, "feature_name": str}),
        ({"rename": ensembl, "biotype": lambda _: "protein_coding", "odd column": str}, {"rename": str}),
        ({"rename": ensembl}, {"rename": str, "gene_ids": ensembl}),
        ({"rename": lambda s: f"old{s}", "gene_ids": ensembl}, {"rename": ensembl}),
        ({"rename": lambda s: f"{ensembl(s)}.7"}, {"rename": lambda s: f"{ensembl(s)}.12"}),
        ({"rename": str.lower}, {"rename": str}),
        ({"rename": lambda s: f"{s}__chr1"}, {"rename": str}),
        ({"rename": str}, {"rename": lambda s: f"{s}__chrX"}),
        ({"rename": lambda s: str(999 - int(s[1:])), "Gene": str}, {"rename": lambda s: str(int(s[1:])), "name": str}),
    ],
)
def test_names_of_different_kinds(query, expected, query_naming, reference_naming):
    reference = indexed(renamed(dataset("toy_reference"), **reference_naming))
    assert_same_labels(projected(renamed(query, **query_naming), scm.get.index(reference)), expected)


def test_naming_the_symbol_column(query, reference, expected):
    query = renamed(query, lambda s: f"probe{s}", target=str)
    assert_same_labels(projected(query, reference, gene_symbols="target"), expected)
    with pytest.raises(KeyError, match=r"'targets' is not a column of \.var.*'target'"):
        scm.tl.project(query, reference, gene_symbols="targets")


HUMAN, MOUSE = ["CD3D", "MS4A1", "NKG7", "TP53"], ["Cd3d", "Ms4a1", "Nkg7", "Trp53"]


@pytest.mark.parametrize(
    ("query", "reference", "expected", "rule"),
    [
        (["IGJ", "SEPT7"], ["JCHAIN", "SEPTIN7"], [0, 1], "former symbol"),
        (["JCHAIN"], ["IGJ"], [0], "former symbol"),
        (["HLA.DRA", "Spec_g1"], ["HLA-DRA", "Spec-g1"], [0, 1], "punctuation"),
        (["GRCh38_ACTB", "GRCh38-CD4"], ["ACTB", "CD4"], [0, 1], "symbol"),
        (["CD99", "CD99_PAR_Y"], ["CD99"], [0, 0], "copy"),
    ],
)
def test_each_rule_is_counted(query, reference, expected, rule):
    match = match_genes(*(Genes.of(pd.DataFrame(index=names + HUMAN))[0] for names in (query, reference)))
    assert match.targets[: len(query)].tolist() == expected
    assert sum(match.rules.values()) == len(query) + len(HUMAN)
    assert set(match.rules) == {"name", rule}


def test_a_former_symbol_displaces_no_current_one():
    assert "IGJ" not in pairs(["IGJ", "JCHAIN", *HUMAN], ["JCHAIN", "CD4", *HUMAN])
    assert "SELP" not in pairs(["SELP", *HUMAN], ["SELENOP", *HUMAN])


def test_ids_against_symbols():
    ids = ["ENSG00000167286.9", "GRCh38_ENSG00000132465", "ENSG00000002586.20", "ENSG00000002586.20_PAR_Y"]
    assert list(pairs(ids, ["IGJ", "CD99", *HUMAN]).values()) == ["CD3D", "IGJ", "CD99", "CD99"]
    assert pairs(["CD3D", "CD99"], ids) == {"CD3D": ids[0], "CD99": ids[2]}


def test_mouse_and_human_go_by_orthologues():
    found = pairs([*MOUSE, "Ins1", "Ins2", "H2-Ea", "mm10___Actb"], [*HUMAN, "INS", "HLA-DRA", "ACTB"])
    assert list(found.values()) == [*HUMAN, "INS", "INS", "HLA-DRA", "ACTB"]
    assert pairs([*HUMAN, "INS"], [*MOUSE, "Ins1", "Ins2"]) == dict(zip([*HUMAN, "INS"], [*MOUSE, "Ins2"], strict=True))


@pytest.mark.parametrize("pattern", ["FBgn{:07}", "WBGene{:08}"])
def test_other_species_ids_in_a_column(query, expected, pattern):
    reference = indexed(renamed(dataset("toy_reference"), lambda s: pattern.format(int(s[1:]))))
    assert_same_labels(
        projected(renamed(query, str, gene_ids=lambda s: pattern.format(int(s[1:]))), reference), expected
    )


def test_the_published_methods_keep_to_rs_genes_while_most_match():
    query, reference = (Genes.of(pd.DataFrame(index=[name, *HUMAN]))[0] for name in ("IGJ", "JCHAIN"))
    assert match_genes(query, reference, as_in_r=True).targets[0] == -1


def test_equal_names_need_no_table(query, monkeypatch, caplog):
    monkeypatch.setattr(species, "gene_table", None)
    scm.tl.annotate(query, query, "label")
    assert query.uns["scmap"]["genes"]["rules"] == {"name": query.n_vars}
    monkeypatch.undo()
    scm.tl.annotate(renamed(query, lambda s: f"hg19_{s}"), query, "label")
    assert f"matched ({query.n_vars} by symbol)" in caplog.messages[-1]


def test_exact_matches_win():
    assert pairs(["abc", "ABC", "Def"], ["ABC", "Def", "DEF"]) == {"ABC": "ABC", "Def": "Def"}


def test_a_name_that_fits_two_reference_genes_matches_neither():
    assert pairs(["abc", "def"], ["ABC", "Abc", "DEF"]) == {"def": "DEF"}


def test_suffixes():
    query = ["KRTAP1.1", "NKX2-1", "TBCE", "TBCE-1", "H1", "H1-2"]
    reference = ["KRTAP1", "NKX2", "TBCE", "H1", "H1-2"]
    assert pairs(query, reference) == {"TBCE": "TBCE", "TBCE-1": "TBCE", "H1": "H1", "H1-2": "H1-2"}


def test_a_copy_that_the_reference_keeps_apart_is_not_summed():
    whole = Genes.of(pd.DataFrame(index=["H1", "H1-2"]))[0]
    assert match_genes(whole, whole.take(np.array([0]))).targets.tolist() == [0, -1]


def split_in_two(adata):
    """Every gene twice, with its counts divided between the two."""
    x = dense(adata.X)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        var = pd.DataFrame(index=[*adata.var_names] * 2)
        return ad.AnnData(np.hstack([x // 2, x - x // 2]), obs=adata.obs.copy(), var=var)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("prepare", [lambda adata: adata, logged], ids=["counts", "log"])
def test_duplicate_names_are_summed_and_counted(query, reference, expected, prepare, caplog):
    doubled = indexed(prepare(split_in_two(dataset("toy_reference"))))
    assert doubled.var["scmap_feature"].tolist() == [*reference.var["scmap_feature"], *[False] * reference.n_vars]
    query = prepare(split_in_two(query))
    assert_same_labels(projected(query, doubled), expected)
    assert "820 duplicate gene names summed" in caplog.messages[-1]
    query.var_names_make_unique()
    assert_same_labels(projected(query, reference), expected)


def test_genes_that_the_query_lacks_are_not_zeros(query, reference):
    query = logged(query)
    shared = reference.var["scmap_feature"] & reference.var_names.isin(query.var_names)
    narrower = scm.tl.index_centroids(reference, "label", mask=shared, out=True)
    scm.tl.project(query, reference, flavor="bioconductor")
    assert_same_labels(query.obs, projected(query, narrower, flavor="bioconductor"))
    genes = query.uns["scmap"]["genes"]
    assert set(genes["matched"]) == set(reference.var_names[shared])
    assert len(genes["missed"]) == 100 - shared.sum() > 0


def test_mouse_against_human(query, expected):
    reference = indexed(renamed(dataset("toy_reference"), lambda s: f"Gene{s[1:]}"))
    with pytest.warns(scm.ScmapWarning, match="query's genes are in upper case and the reference's capitalised"):
        assert_same_labels(projected(renamed(query, lambda s: f"GENE{s[1:]}"), reference), expected)


def test_too_few_genes(query, reference):
    flagged = reference.var_names[reference.var["scmap_feature"]]
    keep = set(flagged.intersection(query.var_names)[:49])
    query = renamed(query, lambda s: s if s in keep else f"other{s}")
    with pytest.raises(ValueError, match=rf"only 49 usable.*'{query.var_names[0]}'.*'{flagged[0]}'.*gene_symbols"):
        scm.tl.project(query, reference)
    assert (projected(query, reference, min_genes=40)["scmap_label"] != "unassigned").any()


def test_row_numbers(query, reference):
    with pytest.raises(ValueError, match="query's var_names are row numbers"):
        scm.tl.project(ad.AnnData(query.X), reference)
    with pytest.raises(ValueError, match="reference's var_names are row numbers"):
        scm.tl.project(query, indexed(ad.AnnData(reference.X, obs=reference.obs)))


def test_gene_order_changes_nothing(query, expected):
    rng = np.random.default_rng(0)
    reference, query = (a[:, rng.permutation(a.n_vars)].copy() for a in (dataset("toy_reference"), query))
    reference = indexed(reference)
    assert_same_labels(projected(query, reference[:, ::-1]), expected)


def test_masks_of_every_kind(reference):
    chosen = np.arange(reference.n_vars) % 5 == 0
    reference.var["chosen"] = chosen
    names = reference.var_names[chosen]
    masks = [
        "chosen",
        "var.chosen",
        chosen,
        list(chosen),
        reference.var["chosen"][::-1],
        pd.Series(chosen, reference.var_names, dtype="boolean").where(chosen),
        names,
        list(names),
        set(names),
    ]
    masks.append(ad.acc.A.var["chosen"])
    for mask in masks:
        assert list(scm.tl.index_centroids(reference, "label", mask=mask, out=True).var_names) == list(names)
    for mask, message in ((["G000", "nope"], "'nope'"), ([True], "1 values for 900"), (~np.ones(900, bool), "no gene")):
        with pytest.raises((KeyError, ValueError), match=message):
            scm.tl.index_centroids(reference, "label", mask=mask)
