"""Find cement, one image segment in seven: the most accurate model is not the best by F1."""

from river import datasets, evaluate, linear_model, metrics, naive_bayes, preprocessing, tree

from stream_assess.river import TournamentClassifier

segments = [(x, kind == "cement") for x, kind in datasets.ImageSegments()]
models = {
    "logistic": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    "naive Bayes": naive_bayes.GaussianNB(),
    "tree": tree.HoeffdingTreeClassifier(),
}
by_accuracy = TournamentClassifier(models, metrics.Accuracy(), period=10)
by_f1 = by_accuracy.clone({"metric": metrics.F1()})

for tournament in (by_accuracy, by_f1):
    scores = metrics.Accuracy() + metrics.F1()
    accuracy, f1 = evaluate.progressive_val_score(segments, tournament, scores)
    print(f"Choosing by {type(tournament.metric).__name__} served {accuracy}, {f1}")
    print(tournament.monitor, end="\n\n")
