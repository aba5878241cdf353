"""Trains models. The recipes need the `train` extra; the daemon never imports this."""
