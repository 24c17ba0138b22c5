"""The scikit-learn models that the default fit is compared with, and the error measure."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LassoCV, LinearRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

PEER_NAMES = ("linear", "ridge", "lasso", "boosting")


def encode_indicators(features):
    return pd.get_dummies(features, drop_first=True).to_numpy(float)


def create_peer(name, column_count):
    if name == "linear":
        return LinearRegression()
    if name == "boosting":
        return HistGradientBoostingRegressor(random_state=0)
    solver = RidgeCV(np.logspace(-4, 4, 17)) if name == "ridge" else LassoCV()
    degree = 3 if column_count <= 8 else 2 if column_count <= 40 else 1
    return make_pipeline(StandardScaler(), PolynomialFeatures(degree, include_bias=False), StandardScaler(), solver)


def compute_relative_rmse(residuals, y):
    """Return the RMSE of the test residuals of all splits, divided by the standard deviation of `y`."""
    return float(np.sqrt(np.mean(np.concatenate(residuals) ** 2)) / y.std())


def score_peer(name, features, y, splits):
    matrix = encode_indicators(features)
    peer = create_peer(name, matrix.shape[1])
    residuals = [peer.fit(matrix[train], y[train]).predict(matrix[test]) - y[test] for train, test in splits]
    return compute_relative_rmse(residuals, y)
