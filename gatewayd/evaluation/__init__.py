"""Scores recipes and bundles on rows that training did not see."""
