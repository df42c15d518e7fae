"""Labelled scenes: rendered ones, the public benchmarks and folders of photos."""
