"""The kernels that take items through a state: predicting, learning and replaying.

Each is compiled once for each head.
"""
