"""One network's layers as a table and a plot."""

import os
import warnings
from typing import TYPE_CHECKING, Any

from torch import nn

from entanglement.common import PLOT_SUFFIXES, InputError, checked_output, torch_threads
from nasprobe.networks.copying import private_copy
from nasprobe.networks.isolation import isolated
from nasprobe.networks.layer_table import layer_rows
from nasprobe.networks.module_probe import ModuleProbe
from nasprobe.result import NetworkWarning
from nasprobe.running.sweep import Job
from nasprobe.spaces.space import module_probe

if TYPE_CHECKING:
    import pandas as pd


def layer_table(
    job: Job, arch: Any, plot: str | os.PathLike | None, keep_weights: bool
) -> "pd.DataFrame":
    import pandas as pd

    path = checked_output(plot, PLOT_SUFFIXES, ())
    if isinstance(arch, nn.Module):
        probe = ModuleProbe(lambda: private_copy(arch, keep_weights), job.protocol)
    else:
        job.space.check_task(job.protocol.task)
        probe = module_probe(job.space, job.space.parse(arch), job.protocol)
    probe.keeps_weights = keep_weights
    with isolated(job.protocol), torch_threads(1):
        table = pd.DataFrame(layer_rows(probe))
    if table.empty:
        raise InputError("The network has no weight layer to show.")
    said = probe.facts().get("warnings", ())
    if keep_weights and len(faulty := table[table.diagnosis != ""]):
        name, cause = faulty.iloc[0][["layer", "diagnosis"]]
        said += (f"The first layer that goes wrong is {name!r}: {cause}.",)
    table.attrs = {"input_shape": probe.survey.task.input_shape, "warnings": said}
    for text in said:
        warnings.warn(text, NetworkWarning, stacklevel=3)
    if path:
        from nasprobe.networks.layer_plot import plot_layers

        plot_layers(path, table)
    return table
