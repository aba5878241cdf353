"""Reads CSV and Parquet tables for training, prediction and evaluation. It imports no training library."""
