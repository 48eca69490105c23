"""For plugin authors' tests: models that need no download, and a conformance check."""

from biasaudit.testing.conformance import check, check_plugin
from biasaudit.testing.fakes import FakeCausalLM, FakeMaskedLM, FakeTextModel, FakeVectors

__all__ = ["FakeCausalLM", "FakeMaskedLM", "FakeTextModel", "FakeVectors", "check", "check_plugin"]
