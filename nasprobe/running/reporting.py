"""What is said beside some results: the settings that repeat the run, and the caveats."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from entanglement.common import VERSION
from nasprobe.result import NOT_FINITE, Result, undefined_score

if TYPE_CHECKING:
    from nasprobe.running.runner import Runner


def warnings_about(scorer: "Runner", results: list[Result]) -> list[str]:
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


def settings_of(scorer: "Runner", options: dict[str, Any], **more: Any) -> dict[str, Any]:
    """The options as they were given, with the defaults that the scorer filled in."""
    from entanglement.data import resolve_data_dir

    protocol = scorer.protocol
    plug_ins = {
        name: options[name] for name in ("space", "method") if ":" in str(options.get(name))
    }
    return {
        "version": VERSION,
        **options,
        **scorer.settings,
        **plug_ins,
        "dataset": None if protocol.data.is_stand_in else protocol.data.name,
        "data_dir": resolve_data_dir(options.get("data_dir")),
        "device": protocol.device,
        "jobs": protocol.jobs,
        **more,
    }
