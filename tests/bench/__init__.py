"""Benchmarks: Tacit beside other tools, whole process against whole process."""
