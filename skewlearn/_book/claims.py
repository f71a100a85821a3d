"""Numbers and verdicts that a cell hands to the prose."""

from collections.abc import Iterable


def quote(**texts: str) -> None:
    """Store formatted numbers for the prose, where {glue:text}`name` shows them."""
    from IPython.display import display

    prefix = "application/papermill.record/"  # MyST-NB's glue format, without importing it.
    for name, text in texts.items():
        note = {"scrapbook": {"name": name, "mime_prefix": prefix}}
        display({prefix + "text/plain": repr(str(text))}, raw=True, metadata=note)


def _judge(passed: Iterable[bool], says: str | None) -> tuple[str, str]:
    """The verdict on some cases, and how many of them pass."""
    results = [bool(one) for one in passed]
    if not results:
        raise ValueError("A verdict and its control each need at least one case.")
    tests = {None: results, "every": [all(results)], "can": [any(results)]}[says]
    word = "holds" if all(tests) else "partly" if any(tests) else "fails"
    return word, f"{sum(results):,} of {len(results):,}"


def decide(
    name: str,
    passed: Iterable[bool],
    cases: str,
    *,
    effect: str,
    control: Iterable[bool],
    says: str | None = None,
) -> None:
    """Print the verdict on a claim, its effect size and its control, and store them for the prose.

    `passed` has an entry for each case tried, and `cases` names them, as in "sets". A claim that
    `says` "every" fails on one counterexample, and one that says "can" holds on one example. Any
    other "holds" if all cases pass, "fails" if none does, and otherwise holds "partly".

    `control` is the outcome of the same test where the answer is known to be the opposite. It must
    fail, or hold if the claim fails: a test that can go only one way decides nothing.
    """
    word, count = _judge(passed, says)
    control_word, control_count = _judge(control, says)
    expected = "holds" if word == "fails" else "fails"
    if control_word != expected:
        raise ValueError(
            f"The verdict is '{word}', so the control's must be '{expected}', "
            f"but {control_count} of its cases pass."
        )
    count = f"{count} {cases} pass"
    print(f"{word}: {count}\neffect size: {effect}\ncontrol: {control_count} pass")
    quote(**{f"verdict_{name}": word, f"count_{name}": count, f"effect_{name}": effect})
