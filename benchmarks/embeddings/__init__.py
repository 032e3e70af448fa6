"""Benchmarks of near duplicates, outliers, subsets and their cost."""
