"""Bytes from files, sockets and buses, turned into batches of fixed-size records."""
