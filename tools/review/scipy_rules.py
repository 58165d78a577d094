"""The rules that propose names for `trust="scipy"`.

They cover special functions, splines and distributions.
"""

import pytree_plugins as pt

_GENERIC = "scipy.stats._distn_infrastructure"
_UNIVARIATE = [f"{_GENERIC}.rv_generic", f"{_GENERIC}.rv_frozen"]
_WITH_OWN_ENTROPY = ["bernoulli", "binom", "dlaplace", "geom", "hypergeom", "planck", "randint"]

RULES = pt.Allowlist(
    "scipy",
    subclasses={
        # Not `Rbf` or `RegularGridInterpolator`, whose constructors call a function that they are
        # given; nor the interpolators of scattered points, which hold unchecked native trees.
        "scipy.interpolate": [
            "scipy.interpolate._interpolate._PPolyBase",
            "scipy.interpolate.NdPPoly",
            "scipy.interpolate.BSpline",
            "scipy.interpolate.NdBSpline",
            "scipy.interpolate.UnivariateSpline",
            "scipy.interpolate._fitpack2._BivariateSplineBase",
        ],
        _GENERIC: _UNIVARIATE,
        "scipy.stats._continuous_distns": _UNIVARIATE,
        "scipy.stats._discrete_distns": _UNIVARIATE,
        "scipy.stats._levy_stable": _UNIVARIATE,
        "scipy.stats._multivariate": [
            "scipy.stats._multivariate.multi_rv_generic",
            "scipy.stats._multivariate.multi_rv_frozen",
            "scipy.stats._multivariate._PSD",
        ],
        "scipy.stats._covariance": ["scipy.stats.Covariance"],
    },
    functions=["scipy.special"],
    names=[
        # A spline holds this wrapper of `np.asarray`.
        "scipy._lib.array_api_compat.numpy._aliases.asarray",
        # A discrete distribution holds its own `_entropy`, as a bound method.
        f"{_GENERIC}.rv_discrete._entropy",
        f"{_GENERIC}.rv_sample._entropy",
        *(f"scipy.stats._discrete_distns.{name}_gen._entropy" for name in _WITH_OWN_ENTROPY),
    ],
    excluding=[
        "scipy.special.seterr",  # It changes a setting of the whole process.
        "scipy.special.test",  # It imports and runs SciPy's tests.
    ],
)
