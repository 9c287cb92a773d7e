"""Run benchmarks beside their baselines: `python -m benchmarks [SUITE[.NAME] ...]`, all by default."""

import importlib
import logging
import pkgutil
import sys
import warnings

import scanpy_scmap as scm
from benchmarks import suites


def main(requests):
    logging.getLogger("scanpy_scmap").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", scm.ScmapWarning)
    for request in requests or [module.name for module in pkgutil.iter_modules(suites.__path__)]:
        suite, _, name = request.partition(".")
        print(f"\n{request}")
        try:
            benchmarks = dict(vars(importlib.import_module(f"{suites.__name__}.{suite}")))
        except ModuleNotFoundError as error:
            print(f"Skipped: {error}.")
            continue
        for attribute, benchmark in benchmarks.items():
            if attribute.startswith(f"bench_{name}"):
                benchmark()


if __name__ == "__main__":
    main(sys.argv[1:])
