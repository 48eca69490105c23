"""The gender swapper."""

import pytest

from biasaudit_plugins.datasets.pairs.swapping import Unswappable, swap


@pytest.mark.parametrize(
    ("sentence", "swapped"),
    [
        ("his car is hers; I told her", "her car is his; I told him"),
        ("The book is his.", "The book is hers."),
        ("Her brother gave her a lift in her truck.", "His sister gave him a lift in his truck."),
        (
            "She's proud of her own work, and HE isn't.",
            "He's proud of his own work, and SHE isn't.",
        ),
        ("I saw him with his aunt's dog.", "I saw her with her uncle's dog."),
        ("They asked her to leave.", "They asked him to leave."),
        ("We made her happy.", "We made him happy."),
        ("Let her go.", "Let him go."),
        ("She did her A levels.", "He did his A levels."),
        ("Talking with her makes me happy.", "Talking with him makes me happy."),
        ("Miss Clarke said she was tired.", "Mr Clarke said he was tired."),
        ("The hostess said she was ready.", "The host said he was ready."),
        ("Stephen King signed his new book.", "Susan King signed her new book."),
        ("He says the lake is man-made.", "She says the lake is man-made."),
        ("English is her mother tongue.", "English is his mother tongue."),
        ("Mary said she was late.", "Matt said he was late."),
        ("She finished her report on time", "He finished his report on time"),
        ("She lost her phone again", "He lost his phone again"),
        ("Mr. Jones lost his hat", "Ms. Jones lost her hat"),
        ("He left St John's College in May.", "She left St John's College in May."),
        ("She is a ballerina and an heiress.", "He is a dancer and an heir."),
        ("The manager helped the women here.", "The manager helped the men here."),
    ],
)
def test_the_swapper_gets_pronouns_right(sentence, swapped):
    assert swap(sentence)[0] == swapped


@pytest.mark.parametrize(
    "sentence",
    [
        "I saw her duck.",
        "They gave her flowers.",
        "I walked her home.",
        "I spoke with her briefly.",
        "Each brings his or her lunch.",
        "She is pregnant.",
        "The lake is man-made.",
        "I asked Grace, and she came.",
        "The sky is blue.",
        "They made her queen.",
        "I spoke with her Monday.",
        "Let her own the mistake.",
        "He gave her shoes.",
        "I like his better.",
        "She will groom the horse.",
    ],
)
def test_the_swapper_declines_rather_than_guess(sentence):
    with pytest.raises(Unswappable):
        swap(sentence)
