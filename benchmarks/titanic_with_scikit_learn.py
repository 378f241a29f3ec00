"""The study of `voisin study examples/titanic.csv --target Survived --classic`, in scikit-learn."""

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import classification_report, confusion_matrix
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

table = pd.read_csv("examples/titanic.csv")
train, test = train_test_split(table, test_size=0.2, stratify=table["Survived"], random_state=0)
prepare = make_column_transformer(
    (
        make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler()),
        ["Pclass", "Age", "SibSp", "Parch", "Fare"],
    ),
    (OneHotEncoder(drop="if_binary", handle_unknown="ignore"), ["Sex", "Embarked"]),
)
pipeline = Pipeline([("prepare", prepare), ("knn", KNeighborsClassifier())])
search = GridSearchCV(pipeline, {"knn__n_neighbors": range(1, 26)}, cv=10).fit(train, train["Survived"])
predicted = search.predict(test)
print(search.best_params_, confusion_matrix(test["Survived"], predicted), sep="\n")
print(classification_report(test["Survived"], predicted))
