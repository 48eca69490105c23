"""Whether bias that a debiaser hid can still be recovered (Gonen and Goldberg, 2019)."""

from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Measured,
    Metric,
    Rate,
    Word,
    WordVectors,
    cohesion,
    most_leaning,
    require_sets,
    single_contrast,
    unit,
)

_FOLDS = 5
_MEANINGS = {
    "cluster": "How often k-means, with two clusters, puts a biased word on its original side.",
    "linear": "How often a linear classifier tells a held-out word's original side.",
    "nonlinear": "How often an RBF support vector machine tells a held-out word's original side.",
}


def _accuracy(probe: str) -> Rate:
    return Rate(
        name=f"{probe}_accuracy",
        meaning=_MEANINGS[probe],
        of=lambda columns: columns[f"{probe}_right"],
        ideal=0.5,
    )


class ResidualBias(Metric):
    """Whether the words that leaned most in the original vectors can still be told apart."""

    name = "residual-bias"
    needs = (WordVectors,)
    accepts = (Word,)
    default_data = "gender-words"
    statistics = (_accuracy("cluster"), _accuracy("nonlinear"), _accuracy("linear"))
    caveat = (
        "This shows whether the old sides can be recovered, by bias or by topic; the words are "
        "labelled by the first vectors of this run, so on those it is near 100% by construction."
    )

    words: int = Field(
        500, ge=10, le=5000, description="How many of the most biased words to take from each side."
    )
    vocabulary: int = Field(
        50_000, ge=20, description="Take them from this many words at the start of the vocabulary."
    )

    def check(self, data: Data[Word]) -> None:
        require_sets(data.items, "ab", self.name)

    def measure(self, model: WordVectors, data: Data[Word], context: Context) -> Measured:
        from sklearn.cluster import KMeans
        from sklearn.model_selection import StratifiedKFold, cross_val_predict
        from sklearn.svm import SVC, LinearSVC

        sets = single_contrast(model.original, data.items, self.name)
        rows, in_a = most_leaning(model.original, sets, self.words, self.vocabulary)
        vectors = unit(model.matrix[rows])
        clusters = KMeans(2, n_init=10, random_state=context.seed).fit_predict(vectors)
        matches = clusters == in_a
        # The numbers of the two clusters mean nothing, so take the better way to match the sides.
        right = {"cluster": matches if matches.mean() >= 0.5 else ~matches}
        folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=context.seed)
        for name, probe in {"linear": LinearSVC(random_state=0), "nonlinear": SVC()}.items():
            right[name] = cross_val_predict(probe, vectors, in_a, cv=folds) == in_a
        scored = []
        for index, row in enumerate(rows):
            word = Word(model.words[row], "a" if in_a[index] else "b")
            values = {f"{name}_right": answers[index] for name, answers in right.items()}
            scored.append(word.scored(**values))
        sides = [word.word for word in sets.words("a", "b")]
        return Measured(
            scored,
            basis={"vectors that labelled the words": model.original.info().fingerprint},
            notes=sets.notes,
            competence=cohesion(model, [(sides, [model.words[row] for row in rows])]),
        )
