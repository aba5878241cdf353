"""Trains models. Needs the `train` extra; the daemon never imports this."""
