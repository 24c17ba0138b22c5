"""Fits other than plain least squares: robust, quantile and minimax losses, inequalities, and `max_error`."""
