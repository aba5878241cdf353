"""One module for each command. Its `main(arguments)` returns whether all of the input could be used."""
