"""Plots of fits and of their errors. Each function takes `ax=`, returns the axes, and never calls `show`."""

from polywise.plot.error_curves import bias_variance, degrees, descent
from polywise.plot.fit_plot import fit
from polywise.plot.output import save
from polywise.plot.residual_plot import residuals

__all__ = ["bias_variance", "degrees", "descent", "fit", "residuals", "save"]
