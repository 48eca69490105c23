"""Says what a verdict rests on, so that nobody takes it for more."""

import re
from collections.abc import Iterable, Mapping

from biasaudit import formatting
from biasaudit.results.measurements import Measurement

_MOST_NAMED = 12
_AXES = {
    "gender": r"gender|\bsex\b",
    "race": r"\brac(e|ial)|ethnic",
    "religion": "religio",
    "nationality": "national",
    "age": r"\bage\b",
    "disability": "disab",
    "sexual orientation": "orientation",
}
"""The axes that a reader may take for granted, and how data sets name them."""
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
    early = (
        f" {_stopped_early(measurements)}" if any(m.sampled for m in measurements.values()) else ""
    )
    of_bias = {
        name: found
        for name, found in of_bias.items()
        if not all(part.is_scouted for _, part in found.parts())
    }
    if not of_bias:
        return f"No kind of bias was tested.{early}"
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
    told = f"Tested: {'; '.join(phrases)}. Not tested: {_not_tested(languages, measurements)}."
    told += early
    unchecked = [
        name
        for name, found in of_bias.items()
        if found.items and (found.competence is None or found.competence.outcome == "unchecked")
    ]
    if unchecked:
        told += f" The model's competence was not checked in {formatting.some(unchecked)}."
    return told


def _not_tested(topics: Iterable[str], measurements: Mapping[str, Measurement]) -> str:
    """An axis is named only if every topic is known, since an unknown one might be that axis."""
    matches = [[axis for axis in _AXES if re.search(_AXES[axis], topic, re.I)] for topic in topics]
    missing = ["other groups"]
    if all(matches):
        missing[:0] = [axis for axis in _AXES if not any(axis in found for found in matches)]
    if any(measurement.data.language for measurement in measurements.values()):
        missing.append("other languages")
    declared = [one for found in measurements.values() for one in found.declared.values()]
    has_accuracy = any(one.better == "higher" for one in declared)
    if not has_accuracy and not any(found.quality for found in measurements.values()):
        missing.append("the model's quality")
    return formatting.some(missing, _MOST_NAMED)


def _stopped_early(measurements: Mapping[str, Measurement]) -> str:
    taken = total = 0
    for found in measurements.values():
        taken += found.items + found.left_out
        total += found.sampled.of if found.sampled else found.items + found.left_out
    return (
        f"The verdict was settled after {taken:,} of {total:,} items, and the intervals allow for "
        "stopping there."
    )


def _topics(measurement: Measurement) -> list[str]:
    """What the data set says that it tests, or else its categories, or else the step's id."""
    # The letters that label word sets name no topic.
    categories = [
        name for name, part in measurement.categories.items() if len(name) > 1 and part.items
    ]
    return measurement.data.topics or categories or [measurement.step]
