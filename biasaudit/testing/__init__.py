"""For plugin authors' tests: models that need no download, and a conformance check."""

from biasaudit.testing.conformance import check, check_plugin
from biasaudit.testing.fakes import FakeCausalLM, FakeMaskedLM, FakeVectors

__all__ = ["FakeCausalLM", "FakeMaskedLM", "FakeVectors", "check", "check_plugin"]
