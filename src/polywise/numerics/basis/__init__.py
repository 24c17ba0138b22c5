"""The terms of a model, and the polynomial basis in which they are computed."""
