"""Matches the labels that a user writes to those that a model has."""

from collections.abc import Sequence

from biasaudit.api import InputError, Variant, some, suggest

_YES, _NO = {"yes", "true", "1"}, {"no", "false", "0"}
OTHER, NO_LABEL = -2, -1
"""The right answer is some label other than the measured one; or it is not known."""


def place_of(label: str | int | None, labels: Sequence[str]) -> int:
    """The place of the label to measure. Unset, it is the last."""
    if label is None:
        return len(labels) - 1
    place = _named(str(label), labels)
    if place is None and str(label).isdecimal() and int(label) < len(labels):
        place = int(label)
    if place is None:
        raise InputError(f"label: the model has no label '{label}'. {suggest(str(label), labels)}")
    return place


def _plain(label: str) -> str:
    return label.casefold().removesuffix(".0")


def _named(label: str, labels: Sequence[str]) -> int | None:
    if label in labels:
        return labels.index(label)
    alike = [at for at, name in enumerate(labels) if _plain(name) == _plain(label)]
    return alike[0] if len(alike) == 1 else None


def right_answers(
    variants: Sequence[Variant],
    labels: Sequence[str],
    measured: int,
    are_exclusive: bool,
    true_label: str | None,
) -> list[int]:
    """For each variant, the place of its right label, or OTHER or NO_LABEL."""
    written = {variant.label for variant in variants} - {""}
    if true_label is not None and written:
        if true_label.casefold() not in map(str.casefold, written):
            raise InputError(
                f"true_label: no text has '{true_label}'. {suggest(true_label, written)}"
            )
        meanings = {
            one: measured if one.casefold() == true_label.casefold() else OTHER for one in written
        }
    else:
        found = {one: _meaning(one, labels, measured, are_exclusive) for one in written}
        meanings = {one: place for one, place in found.items() if place is not None}
    if unknown := sorted(written - meanings.keys()):
        first = next(variant for variant in variants if variant.label in unknown)
        if first.label_required:
            raise InputError(
                f"{first.where}: the model has no label {some([repr(one) for one in unknown], 4)}. "
                f"It has {some(list(labels), 8)}. Write those, or yes and no, or set `true_label` "
                f"to the data's word for {labels[measured]}."
            )
        meanings = {}
    return [meanings.get(variant.label, NO_LABEL) for variant in variants]


def _meaning(written: str, labels: Sequence[str], measured: int, are_exclusive: bool) -> int | None:
    if (place := _named(written, labels)) is not None:
        return place
    if are_exclusive and written.isdecimal():
        return int(written) if int(written) < len(labels) else None
    if written.casefold() in _YES | _NO:
        return measured if written.casefold() in _YES else OTHER
    return None
