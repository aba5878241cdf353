"""Rows, turned into verdicts: forests, and the bundles that carry them."""
