"""What a reader of some results should be told about them."""

from collections import Counter, defaultdict

from entanglement.common import plain
from nasprobe.result import NOT_FINITE, Result, undefined_score
from nasprobe.running.runner import Runner
from nasprobe.running.sweep import is_rebuilt

COMPARED = (
    *("space", "task_shape", "input_shape", "classes", "seed"),
    *("gain", "batch_norm", "blocks", "features"),
)


def calibration_warnings(scorer: Runner) -> list[str]:
    """Where the calibration was made under other settings, or can't be trusted."""
    if (fitted := scorer.calibration) is None:
        return []
    now = plain(scorer.settings)
    changes = [
        f"{name} {fitted.settings[name]} and not {now[name]}"
        for name in COMPARED
        if fitted.settings.get(name, now[name]) != now[name]
    ]
    digests = {"images_digest", "targets_digest"} & fitted.settings.keys() & now.keys()
    if not changes and any(fitted.settings[name] != now[name] for name in digests):
        changes = ["other data"]
    keys = fitted.settings.get("networks", ())
    if not changes and not all(is_rebuilt(scorer.space, key, scorer.protocol) for key in keys):
        changes = [f"other networks than the space {now['space']} now builds"]
    advice = "It may rank worse here: use the options that it was made with."
    moved = [f"The calibration was made with {', '.join(changes)}. {advice}"] * bool(changes)
    return moved + fitted.warnings


def warnings_about(scorer: Runner, results: list[Result]) -> list[str]:
    """Why values are missing, and what was not read as it was given."""
    method, protocol = scorer.method, scorer.protocol
    warnings = [*protocol.data.warnings, *scorer.store_warnings, *scorer.calibration_warnings]
    working = [result for result in results if result.status == "ok"]
    warnings += (
        f"{result.arch}: {text}"
        for result in results
        for text in result.details.get("warnings", ())
    )
    if broken := [result.arch for result in results if result.status == NOT_FINITE]:
        warnings.append(f"{len(broken):,} network(s), such as {broken[0]}, return NaN or infinity.")
    if cut_off := len(results) - len(working) - len(broken):
        warnings.append(
            f"{cut_off:,} disconnected architecture(s) were not run. They have no measures, and "
            f"score {method.disconnected_score:g}."
        )
    lowest = undefined_score(method.disconnected_score)
    if count := sum(result.score == lowest for result in working):
        warnings.append(f"{method.name} is undefined on {count:,} network(s), scored {lowest:g}.")
    measured = method.paper_measures(protocol)
    rows = [result.to_dict() for result in working] if measured else []
    missing = Counter(name for row in rows for name in measured if row[name] is None)
    alike = defaultdict(list)
    for name, count in missing.items():
        cause = "the features are constant, or too few or too far apart for it"
        if name.startswith(("cmean", "cstd")):
            cause = "it needs images of at least two classes, and features that vary"
        alike[f"undefined on {count:,} network(s): {cause}"].append(name)
    warnings += (
        f"{', '.join(names)} {'are' if names[1:] else 'is'} {why}." for why, names in alike.items()
    )
    if any(
        row[name] is not None and row[f"{name}_sd"] is None for row in rows for name in measured
    ):
        warnings.append(
            "A standard deviation needs two initialisations with a value: raise --inits."
        )
    if rows and "rule_top" in rows[0] and len(protocol.labels().unique()) == 2:
        warnings.append(
            f"{protocol.data.name} has two classes, so cmean_all is 90 for any network, and the "
            "paper's second rule says little. The paper used --dataset cifar10."
        )
    return warnings
