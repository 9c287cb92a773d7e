# Writes the R files in this folder: `Rscript make.R` with SeuratObject 5, and again with SeuratObject 4.
# The second run also needs SingleCellExperiment and HDF5Array.
suppressMessages({
  library(Matrix)
  library(SeuratObject)
})

# The count of gene g in cell c is g * c mod 7, which the tests work out for themselves.
genes <- c("ACTB", "CD3D", "MS4A1", "NA", "HLA-DRA", "LYZ")
cells <- paste0("cell", 1:8)
dense <- outer(1:6, 1:8, function(g, c) (g * c) %% 7)
dimnames(dense) <- list(genes, cells)
counts <- as(dense, "CsparseMatrix")
facts <- data.frame(
  type = factor(c("T", "B", "T", NA, "\u03b2", "B", "T", "B"), levels = c("T", "B", "\u03b2", "unseen")),
  donor = c("a", "b", NA, "b", "a", "b", "a", "b"),
  cluster = as.character(1:8),
  age = c(1L, NA, 3:8),
  score = 1:8 / 2,
  kept = c(TRUE, FALSE, NA, rep(TRUE, 5)),
  "CD4/CD8" = rep(c("CD4", "CD8"), 4),
  row.names = cells, check.names = FALSE
)
umap <- matrix(1:16 / 2, 8, dimnames = list(cells, c("UMAP_1", "UMAP_2")))

seurat <- function() {
  object <- CreateSeuratObject(counts, meta.data = facts[1:6])
  object[["ADT"]] <- CreateAssayObject(counts[1:2, ] * 100)
  object[["umap"]] <- CreateDimReducObject(umap, key = "UMAP_", assay = "RNA")
  Idents(object) <- rep(c("left", "right"), each = 4)
  DefaultAssay(object) <- "ADT"
  object@misc$step <- compiler::cmpfun(function(x) Matrix::t(x) + 1)
  object
}

if (packageVersion("SeuratObject") >= "5") {
  object <- seurat()
  LayerData(object, "data", assay = "RNA") <- log1p(counts)
  saveRDS(object, "seurat5.rds")
  object[["RNA"]] <- split(object[["RNA"]], f = rep(c("odd", "even"), 4))
  saveRDS(object, "seurat5_split.rds")
  studies <- list(CreateSeuratObject(counts[1:5, 1:4]), CreateSeuratObject(counts[6:2, 5:8]))
  saveRDS(merge(studies[[1]], studies[[2]]), "seurat5_merged.rds")
} else {
  suppressMessages({
    library(SingleCellExperiment)
    library(HDF5Array)
  })
  saveRDS(seurat(), "seurat4.rds", version = 2)
  unconverted <- SingleCellExperiment(list(counts = counts))
  unconverted$batch <- as.character(c(1L, NA, 2L, 2L, 1L, 1L, 2L, 1L))
  saveRDS(unconverted, "numbers_as_text.rds")
  saveRDS(CreateSeuratObject(CreateAssayObject(data = log1p(counts))), "seurat4_logs.rds")

  sce <- SingleCellExperiment(
    list(logcounts = log1p(counts), counts = counts),
    colData = DataFrame(facts, check.names = FALSE),
    rowData = DataFrame(id = paste0("ENSG0", 1:6)),
    reducedDims = list(UMAP = umap)
  )
  sce$plate <- Rle(factor(c("p", "q")), c(3, 5))
  sce$nested <- DataFrame(a = 1:8)
  saveRDS(sce, "sce.rds", compress = "xz")
  version <- "unrelated"
  save(sce, version, file = "sce.RData", compress = "bzip2")
  other <- sce
  save(sce, other, file = "two.RData")
  saveRDS(SummarizedExperiment(list(counts = dense), colData = facts[1:6]), "experiment.rds")
  assay(sce, "counts") <- writeHDF5Array(counts, tempfile(), "counts", with.dimnames = TRUE)
  saveRDS(sce, "sce_on_disk.rds")

  saveRDS(counts, "sparse.rds")
  saveRDS(as(counts, "TsparseMatrix"), "triplets.rds", compress = FALSE)
  saveRDS(t(dense), "cells_in_rows.rds")
  saveRDS(as.data.frame(dense), "frame.rds")
  save(counts, facts, file = "matrix_and_facts.rda")
  saveRDS(lm(1:3 ~ c(1, 2, 4)), "model.rds")
}
