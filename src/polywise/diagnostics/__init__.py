"""Influence, outliers, residual tests and collinearity of a fit."""
