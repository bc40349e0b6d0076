"""Benchmarks of tilemint beside its peers."""
