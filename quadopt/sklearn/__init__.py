"""scikit-learn's ridge estimators on quadopt: switch by changing one import."""

from quadopt.errors import optional

optional("sklearn", "sklearn")

from quadopt.sklearn.bayesian import BayesianRidge  # noqa: E402
from quadopt.sklearn.kernel import KernelRidge  # noqa: E402
from quadopt.sklearn.ridge import Ridge, RidgeClassifier  # noqa: E402
from quadopt.sklearn.ridge_cv import RidgeClassifierCV, RidgeCV  # noqa: E402

__all__ = [
    "BayesianRidge",
    "KernelRidge",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
]
