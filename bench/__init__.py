"""Measures Warpline beside its peers. docs/performance.md gives the method."""
