"""The cases of `./run bench`. Each takes a Bench and gives a Report."""
