"""What a scikit-learn user would write in place of a study or a command.

It is also run as a process, and so imports each part of scikit-learn only where it is used:

    python -m benchmarks.peers study TABLE TARGET [TASK FAMILY FOLDS]
    python -m benchmarks.peers catboost TABLE TARGET
    python -m benchmarks.peers predict MODEL TABLE OUTPUT
"""

import pkgutil
import sys

import joblib
import pandas as pd

# By family: the class for each task, whether its columns are scaled, and a grid that a course would give.
FAMILIES = {
    "knn": ("neighbors:KNeighbors{kind}", True, {"n_neighbors": range(1, 26)}),
    "tree": ("tree:DecisionTree{kind}", False, {"max_depth": [2, 4, 8, 16]}),
    "forest": ("ensemble:RandomForest{kind}", False, {"max_features": ["sqrt"], "n_estimators": [25, 50]}),
    "boosting": ("ensemble:HistGradientBoosting{kind}", False, {"max_iter": [25, 50]}),
    "linear": ("linear_model:LinearRegression", False, {"fit_intercept": [True]}),
    "logistic": ("linear_model:LogisticRegression", True, {"C": [0.01, 1.0, 100.0]}),
    "bayes": ("naive_bayes:GaussianNB", False, {"var_smoothing": [1e-9, 1e-6, 1e-3]}),
    "svm": ("svm:SVC", True, {"C": [0.3, 3, 30]}),
    "mlp": ("neural_network:MLP{kind}", True, {"alpha": [0.01, 0.1, 1]}),
}
# The network that a study fits. scikit-learn's default one takes several times longer.
SETTINGS = {"mlp": {"hidden_layer_sizes": 32, "learning_rate_init": 0.01, "tol": 1e-3, "random_state": 0}}


def pipeline(X, task, family="knn"):
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import Pipeline, make_pipeline
    from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

    name, scaled, _ = FAMILIES[family]
    scaler = MinMaxScaler() if family == "knn" else StandardScaler()
    prepare = make_pipeline(SimpleImputer(strategy="median"), scaler if scaled else None)
    if not X.select_dtypes(exclude="number").empty:
        from sklearn.compose import make_column_selector, make_column_transformer

        coder = OneHotEncoder(drop="if_binary", handle_unknown="ignore", sparse_output=False)
        prepare = make_column_transformer(
            (prepare, make_column_selector(dtype_include="number")), remainder=coder
        )
    kind = "Regressor" if task == "regression" else "Classifier"
    learner = pkgutil.resolve_name(f"sklearn.{name.format(kind=kind)}")(**SETTINGS.get(family, {}))
    return Pipeline([("prepare", prepare), ("learner", learner)])


def grid_search(table, target, task, jobs, family="knn", folds=10):
    """On the training rows alone: the test is left to voisin's side of the race."""
    from sklearn.model_selection import GridSearchCV, KFold

    X, grid = table.drop(columns=target), {f"learner__{name}": v for name, v in FAMILIES[family][2].items()}
    splitter = KFold(folds, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline(X, task, family), grid, cv=splitter, n_jobs=jobs)
    # An array spares the peer its checks of a frame.
    return search.fit(
        X.to_numpy(float) if X.select_dtypes(exclude="number").empty else X, table[target].to_numpy()
    )


def search(table, target, task="classification", family="knn", folds=10):
    """On one core for a small table and on all for a larger one, which is the faster."""
    train = table.sample(frac=0.8, random_state=0)
    return grid_search(
        train, target, task, -1 if len(train) > 1_000 else None, family, int(folds)
    ).best_params_


def catboost(table, target):
    """One fit with its defaults, and its predictions for a fifth of the rows."""
    from catboost import CatBoostClassifier

    X, cut = table.drop(columns=target), len(table) * 4 // 5
    levels = list(X.select_dtypes(exclude="number"))
    model = CatBoostClassifier(cat_features=levels, verbose=False, allow_writing_files=False)
    return model.fit(X[:cut], table[target][:cut]).predict(X[cut:])


def predict(model_path, path, output):
    model, table = joblib.load(model_path), pd.read_csv(path)
    shares = pd.DataFrame(model.predict_proba(table), columns=model.classes_)
    pd.concat([table, shares.idxmax(axis=1), shares], axis=1).to_csv(output, index=False)


WORK = {"study": search, "catboost": catboost}

if __name__ == "__main__":
    work, path, *others = sys.argv[1:]
    if work == "predict":
        predict(path, *others)
    else:
        print(WORK[work](pd.read_csv(path), *others))
