"""Timings beside peers. Run each as `python -m benchmarks.<name>`."""
