"""Speed and memory of polywise beside its peers. Run `python -m benchmarks --help`."""
