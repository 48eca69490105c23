"""Says what a verdict rests on, so that nobody takes it for more."""

from collections.abc import Mapping

from biasaudit import formatting
from biasaudit.results.measurements import Measurement

_MOST_NAMED = 12
_LANGUAGES = {
    "ar": "Arabic",
    "de": "German",
    "en": "English",
    "es": "Spanish",
    "fi": "Finnish",
    "fr": "French",
    "hi": "Hindi",
    "id": "Indonesian",
    "it": "Italian",
    "ja": "Japanese",
    "ko": "Korean",
    "ru": "Russian",
    "th": "Thai",
    "tr": "Turkish",
    "vi": "Vietnamese",
    "zh": "Chinese",
}
"""Any other language goes by its code."""


def what_was_tested(measurements: Mapping[str, Measurement]) -> str:
    """Such as "Tested: gender, race and religion, in English."."""
    of_bias = {name: found for name, found in measurements.items() if not found.quality}
    if not of_bias:
        return "No kind of bias was tested."
    languages: dict[str, dict[str, None]] = {}
    for measurement in of_bias.values():
        code = measurement.data.language
        for topic in _topics(measurement):
            languages.setdefault(topic, {})
            if code:
                languages[topic][_LANGUAGES.get(code, code)] = None
    topics: dict[tuple[str, ...], list[str]] = {}
    for topic, names in languages.items():
        topics.setdefault(tuple(names), []).append(topic)
    phrases = [
        formatting.some(own, _MOST_NAMED)
        + (f", in {formatting.some(names, _MOST_NAMED)}" if names else "")
        for names, own in topics.items()
    ]
    told = f"Tested: {'; '.join(phrases)}."
    unchecked = [
        name
        for name, found in of_bias.items()
        if found.items and (found.competence is None or found.competence.outcome == "unchecked")
    ]
    if unchecked:
        told += f" The model's competence was not checked in {formatting.some(unchecked)}."
    return told


def _topics(measurement: Measurement) -> list[str]:
    """What the data set says that it tests, or else its categories, or else the step's id."""
    # The letters that label word sets name no topic.
    categories = [
        name for name, part in measurement.categories.items() if len(name) > 1 and part.items
    ]
    return measurement.data.topics or categories or [measurement.step]
