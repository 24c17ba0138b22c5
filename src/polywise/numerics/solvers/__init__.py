"""From a Gram matrix to coefficients."""
