"""One module for each group of benchmarks; its `bench_*` functions run in order."""
