"""`FitResult`, and pure functions of it: coefficients, inference, prediction, calibration and optima."""
