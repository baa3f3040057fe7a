"""Tune the front ends' filters by gradient descent. Needs the `tune` extra; `train` uses them frozen."""
