"""What any part needs: errors, files, workers, the console, and the commands' options."""

from typing import TYPE_CHECKING

from entanglement.common.lazy import lazy_exports

if TYPE_CHECKING:
    from entanglement.common.commands import (
        FILE,
        PLOT_SUFFIXES,
        Program,
        UserPath,
        chosen_data,
        common_options,
        emit,
        encoding_options,
        holdout_options,
        plot_option,
        scheduler_option,
        split_option,
        stacked,
        target_kind_option,
        version_option,
    )
    from entanglement.common.compute import (
        at_most_threads,
        cudnn_settings,
        full_precision,
        own_random_state,
        resolve_device,
        torch_threads,
    )
    from entanglement.common.console import (
        WIDTH,
        format_table,
        number,
        paragraph,
        printable,
        progress,
        progress_bar,
        showing_progress,
    )
    from entanglement.common.errors import (
        InputError,
        MissingSplit,
        Misuse,
        check_choice,
        check_integer,
        import_extra,
        import_object,
    )
    from entanglement.common.figures import save_figure
    from entanglement.common.files import (
        DATASET_NAMES,
        FORMULA_STARTS,
        IMAGE_SUFFIXES,
        RESULT_SUFFIXES,
        atomic_path,
        canonical_name,
        check_apart,
        checked_output,
        claim,
        entries,
        path_text,
        plain,
        scratch_folder,
        sqlite_uri,
        to_json,
        user_path,
        walk,
        write_csv,
        write_result,
        write_text,
        writing,
    )
    from entanglement.common.version import VERSION
    from entanglement.common.workers import Compute, resolve_jobs, run_tasks, training_processes
else:
    __getattr__, __dir__ = lazy_exports(__name__)
