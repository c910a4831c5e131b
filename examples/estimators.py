"""scikit-learn's diabetes data through a pipeline, with one import changed."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from quadopt.sklearn import BayesianRidge, Ridge, RidgeCV  # was sklearn.linear_model

X, y = load_diabetes(return_X_y=True)
for model in Ridge(), RidgeCV(np.geomspace(1e-3, 1e4, 30)), BayesianRidge():
    scores = cross_val_score(make_pipeline(StandardScaler(), model), X, y)
    print(f"{type(model).__name__:<14} R² {scores.mean():.3f}")
