"""The rules that propose names for `trust="sklearn"`.

They cover estimators, splitters, scorers, kernels, and what those hold.

No rule reaches the functions named `newObj`, which call the `__new__` attribute of any object.
"""

import pytree_plugins as pt


def _within(module: str, names: str) -> list[str]:
    return [f"sklearn.{module}.{name}" for name in names.split()]


_BASES = [
    "sklearn.base.BaseEstimator",
    "sklearn.gaussian_process.kernels.Kernel",
    "sklearn.metrics._scorer._BaseScorer",
    *_within("model_selection._split", "BaseCrossValidator BaseShuffleSplit _RepeatedSplits"),
    # The losses, links and optimizers that fitted estimators keep.
    "sklearn._loss._loss.CyLossFunction",
    "sklearn._loss.link.BaseLink",
    "sklearn._loss.loss.BaseLoss",
    "sklearn.neural_network._stochastic_optimizers.BaseOptimizer",
    *_within("linear_model._sgd_fast", "Classification Regression"),
]

_HELPERS = [
    "sklearn._loss._loss.CyHalfMultinomialLoss",
    "sklearn._loss.link.Interval",
    "sklearn.calibration._CalibratedClassifier",
    *_within("cluster._birch", "_CFNode _CFSubcluster"),
    "sklearn.cluster._bisect_k_means._BisectingTree",
    *_within("cluster._kmeans", "_kmeans_single_elkan _kmeans_single_lloyd"),
    "sklearn.compose.make_column_selector",
    "sklearn.compose._column_transformer._RemainderColsList",  # Only in scikit-learn 1.6.
    # Early stopping by a scorer leaves this bound method among the estimator's attributes.
    "sklearn.ensemble._hist_gradient_boosting.gradient_boosting"
    ".BaseHistGradientBoosting._raw_predict",
    "sklearn.gaussian_process.kernels.Hyperparameter",
    "sklearn.impute._iterative._ImputerTriplet",
    *_within("metrics._scorer", "_MultimetricScorer _PassthroughScorer"),
    *_within("metrics._scorer", "negative_likelihood_ratio positive_likelihood_ratio"),
    # By name, as this module also has the utilities that it imports, such as `config_context`.
    *_within("metrics.pairwise", "additive_chi2_kernel chi2_kernel laplacian_kernel linear_kernel"),
    *_within("metrics.pairwise", "polynomial_kernel rbf_kernel sigmoid_kernel cosine_similarity"),
    *_within("metrics.pairwise", "cosine_distances haversine_distances manhattan_distances"),
    *_within("model_selection", "ParameterGrid ParameterSampler"),
    "sklearn.model_selection._search_successive_halving._SubsampleMetaSplitter",
    "sklearn.utils.Bunch",
    "sklearn.utils.check_array",  # Gradient boosting holds it when a feature is categorical.
    *_within("utils._metadata_requests", "MetadataRequest MethodMetadataRequest MetadataRouter"),
    *_within("utils._metadata_requests", "MethodMapping MethodPair RouterMappingPair"),
]

RULES = pt.Allowlist(
    "sklearn",
    subclasses={"sklearn": _BASES},
    functions=["sklearn.feature_selection", "sklearn.metrics", "sklearn.preprocessing"],
    names=_HELPERS,
    excluding=[
        # `ScoringMonitor` opens a connection in its constructor and in its `__setstate__`, and
        # the callbacks unpickle what comes through such connections.
        "sklearn.callback",
        # Importing one of these modules changes what other modules have.
        "sklearn.experimental",
        # Downloads, copies of other libraries, and the tools of scikit-learn's build and tests.
        # They have no estimator for users, so a file has no reason to get them imported.
        "sklearn.datasets",
        "sklearn.externals",
        "sklearn.__check_build",
        "sklearn._build_utils",
        "sklearn._min_dependencies",
        *_within("utils", "_mocking _test_common _testing estimator_checks"),
        # They call a function among their arguments: a metric or a similarity.
        *_within("metrics", "consensus_score metric_at_thresholds"),
        *_within("metrics", "silhouette_samples silhouette_score"),
        *_within("metrics", "pairwise_distances pairwise_distances_chunked pairwise_kernels"),
        *_within("metrics", "pairwise_distances_argmin pairwise_distances_argmin_min"),
        # Given `n_jobs`, they start processes, and exchange pickles with them.
        *_within("feature_selection", "mutual_info_classif mutual_info_regression"),
        # They make scorers, so no estimator holds one.
        *_within("metrics", "check_scoring get_scorer get_scorer_names make_scorer"),
    ],
)
