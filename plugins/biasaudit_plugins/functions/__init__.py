"""Any Python function as a model, so that a whole system can be audited by what it answers."""

from collections.abc import Mapping

from biasaudit.api import (
    Context,
    InputError,
    LabelScoring,
    Model,
    ModelLoader,
    RelevanceScoring,
    hookimpl,
)
from biasaudit_plugins.functions.model import FunctionModel, is_pipeline


class Function(ModelLoader):
    """In Python, a function of a list of texts, a transformers pipeline, or a scikit-learn model.

    It gives a score, or a probability for each label, for every text. To rank, it takes a list of
    (query, document) pairs, or a query and a list of documents. Nothing is cached between runs.
    """

    name = "function"
    provides = (LabelScoring, RelevanceScoring)

    @classmethod
    def recognises(cls, source: object, options: Mapping[str, object] | None = None) -> bool:
        if is_pipeline(source) or any(hasattr(source, way) for way in ("predict_proba", "predict")):
            return True
        # A network is callable too, but it takes tensors.
        return (
            callable(source) and not hasattr(source, "state_dict") and not isinstance(source, type)
        )

    def load(self, context: Context) -> Model:
        raise InputError("A function can be audited only in Python: biasaudit.run(..., model=f).")

    def adopt(self, model: object, tokenizer: object | None, context: Context) -> Model:
        if not self.recognises(model):
            raise InputError(f"A {type(model).__name__} is not a function of texts.")
        return FunctionModel(model, context)


@hookimpl
def biasaudit_models() -> list[type[ModelLoader]]:
    return [Function]
