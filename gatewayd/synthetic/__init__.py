"""Seeded generators of traffic and attacks, for the demo, training, tests and benchmarks.

They write only to memory and files. Nothing here opens a socket.
"""
