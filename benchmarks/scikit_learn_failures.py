"""Why each of scikit-learn's tests that fails with voisin's classes does so.

A line is a reason, a pattern for the start of the test's name after "test_", and one for the cause. The
cause is the error, then " @ " and the line of the test. A reason other than a private name or a wording
must open a row of docs/from-scikit-learn.md, which ``scikit_learn_tests.py`` checks.
"""

PRIVATE, WORDING = "A private name", "A wording"

TARGETS = "Several targets for a tree or forest"
CRITERIA = '`criterion="absolute_error"`'
ALGORITHM = "An `algorithm` with a distance"
DEPRECATED = "A deprecated parameter or value"
ACCEPTED = "Input that only scikit-learn's code cannot take"
STOPPING = "Where a logistic fit stops"
ABSENT = "`sparsify`, `densify`"

SEVERAL_TARGETS = r"y has \d+ columns, and a tree predicts one"
# These come first, so that a refusal of something else never passes for a wording.
TREES = [
    (TARGETS, "", SEVERAL_TARGETS),
    (TARGETS, "class_weight", r'class_weight cannot be "\[\{'),
    (CRITERIA, "", "(criterion='(absolute_error|poisson)'|splitter='random') is not supported"),
    (DEPRECATED, "friedman_mse_deprecation", "DID NOT WARN"),
]

EXPECTED = {
    "neighbors": [
        # The test gives the radius as K to a class that does not derive from KNeighborsMixin.
        (PRIVATE, "neigh_predictions_algorithm_agnosticity", "K is (500|1,000), but"),
        (PRIVATE, "auto_algorithm", "no attribute '_fit_method'"),
        (ALGORITHM, "neighbors_minkowski_semimetric_algo|metric_params_interface", "DID NOT (WARN|RAISE)"),
        (ALGORITHM, "neighbors_metrics|predict_sparse_ball_kd_tree", "DID NOT RAISE"),
        (ALGORITHM, "neighbors_validate_parameters", "DID NOT RAISE"),
        ("A fitted tree or estimator as `X`", "unsupervised_inputs", "not 'NearestNeighbors'"),
        ("The order of `radius_neighbors`", "radius_neighbors_sort_results", "DID NOT RAISE"),
        ("The order of `radius_neighbors`", "k_and_radius_neighbors_(train|duplicates)", "list_check"),
        ("A Mahalanobis matrix", "(k|radius_)neighbors_brute_backend", "The Mahalanobis distance needs"),
        ("A graph of distances in BSR", "kneighbors_regressor_sparse", "A BSR matrix"),
        (
            "An `outlier_label` that is no class",
            "radius_neighbors_classifier_outlier_labeling",
            "DID NOT WARN",
        ),
        (WORDING, "precomputed_sparse_invalid", "^Reworded: The search needs"),
        (WORDING, "radius_neighbors_regressor", "^Reworded: 1 row has no neighbour"),
        (WORDING, "nearest_neighbors_validate_params", "^Reworded: mode cannot be"),
        (WORDING, "KNeighborsClassifier_raise_on_all_zero", "^Reworded: All the neighbours"),
    ],
    "imputer": [],
    "trees": [
        *TREES,
        (PRIVATE, "build_pruned_tree", "expected sklearn.tree._tree.Tree"),
        ("Node numbers", "sample_weight$", "Arrays are not almost equal"),
        ("Tree thresholds", "almost_constant_feature", r"feature_importances_\[0\] == 0"),
        (ACCEPTED, "big_input|huge_allocations|missing_value_errors", "DID NOT RAISE"),
        # A 0 is refused as a weight, and not as a scalar.
        (WORDING, "sample_weight_invalid", "Every weight in sample_weight is zero"),
        (WORDING, "min_sample_split_1_error", "^Reworded: min_samples_split is 1"),
    ],
    "forests": [
        *TREES,
        (
            PRIVATE,
            "validate_y_class_weight|class_weights_forest",
            "no attribute '_(validate_y|sample_weight)",
        ),
        (PRIVATE, "oob_not_computed_twice|max_samples_geq_one", "no attribute '_(set_oob|n_samples_boot)"),
        (PRIVATE, "mse_criterion_object", "sklearn.tree._criterion.MSE"),
        (ABSENT, "memory_layout", "no attribute 'estimator'"),
        ("A seeded forest", "forest_regressor_oob", r"assert 0\.69\d+ >= 0\.7 "),
        ("A seeded forest", "estimators_samples", "orig_tree_values, new_tree_values"),
        ("A joblib backend", "backend_respected", "ba.count > 0"),
        ("`warm_start` with", "class_weight_errors", "DID NOT WARN"),
        (WORDING, "forest_oob_warning", "^Reworded: .* drawn by every tree"),
        (WORDING, "forest_oob_score_requires|max_samples_bootstrap", "^Reworded: .* needs a bootstrap"),
        (WORDING, "warm_start_equal_n_estimators", "^Reworded: warm_start keeps the trees"),
    ],
    "linear": [
        (ACCEPTED, "raises_value_error_if_positive_and_sparse", "DID NOT RAISE"),
        ("`copy_X=False`", "inplace_data_preprocessing", "> 0.42"),
        ("`LinearRegression` on a dense matrix", "linear_regression_sample_weight_consistency", "reg2.coef_"),
    ],
    "logistic": [
        (PRIVATE, "logreg_predict_proba_multinomial", "no attribute '_predict_proba_lr'"),
        (ABSENT, "sparsify|logistic_regression_callback", "no attribute '(sparsify|set_callbacks)'"),
        (ABSENT, "logistic_regression_callback_support_warning", "DID NOT WARN|set_callbacks"),
        (STOPPING, r"logistic_cv\[|logistic_cv_multinomial_score", "not almost equal to 6 decimals"),
        (STOPPING, "zero_max_iter", r"0\.5 \(DESIRED\)"),
        ("A logistic `solver`", "liblinear_dual_random_state|check_solver_option", "DID NOT RAISE"),
        ("A logistic `solver`", "newton_cholesky_fallback", "n_iter_nc_limited == "),
        ("Coefficients from float32", "dtype_match", r"dtype\('float64'\) == <class 'numpy.float32'>"),
        (ACCEPTED, "large_sparse_matrix|liblinear_with_large_values", "DID NOT RAISE"),
        (
            DEPRECATED,
            "(penalty|l1_ratio_None)_deprecated|logisticregression_warns_with_n_jobs",
            "DID NOT WARN",
        ),
        (DEPRECATED, r"lr_penalty_l1ratio_incompatible\[l1-0.0", "DID NOT WARN"),
        (WORDING, "max_iter", "^Reworded: The logistic fit stopped"),
        (WORDING, "penalty_none|l1_ratio_non_elasticnet|lr_penalty_l1ratio", "^Reworded: With penalty="),
        (WORDING, "liblinear_multiclass_raises", "^Reworded: Only binary"),
        (WORDING, "inconsistent_input", "^Reworded: X has 3 rows"),
    ],
    "search": [
        (TARGETS, "grid_search_with_multioutput_data", "fits failed"),
        (STOPPING, r"search_cv_sample_weight_equivalence\[estimator0", "rtol=1e-07"),
        ("The scores of `SweepSearchCV`", "custom_run_search", "best_score_ not equal"),
    ],
}
