"""What any part needs: errors, files, workers, the console, and the commands' options."""

from typing import TYPE_CHECKING

from entanglement.common.lazy import lazy_exports

if TYPE_CHECKING:
    from entanglement.common.commands import (
        FILE,
        PLOT_SUFFIXES,
        Program,
        UserPath,
        common_options,
        emit,
        plot_option,
        scheduler_option,
        split_option,
        stacked,
        version_option,
    )
    from entanglement.common.compute import (
        at_most_threads,
        cudnn_settings,
        full_precision,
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
    )
    from entanglement.common.figures import finish_lines, key_to, pair_name, save_figure, shortened
    from entanglement.common.files import (
        FORMULA_STARTS,
        RESULT_SUFFIXES,
        atomic_path,
        checked_output,
        plain,
        to_json,
        write_csv,
        write_result,
        write_text,
    )
    from entanglement.common.names import DATASET_NAMES, canonical_name
    from entanglement.common.options import (
        chosen_data,
        classes_option,
        encoding_options,
        holdout_options,
        labelled_options,
        pair_options,
        target_kind_option,
    )
    from entanglement.common.paths import (
        IMAGE_SUFFIXES,
        check_apart,
        entries,
        path_text,
        sqlite_uri,
        user_path,
        walk,
    )
    from entanglement.common.randomness import own_random_state
    from entanglement.common.scratch import claim, scratch_folder, writing
    from entanglement.common.version import VERSION
    from entanglement.common.workers import resolve_jobs, run_tasks, training_processes
else:
    __getattr__ = lazy_exports(__name__)
