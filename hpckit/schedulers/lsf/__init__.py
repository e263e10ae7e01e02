"""IBM Spectrum LSF, and the OpenLava family."""

from hpckit.registry import Entry

ENTRY = Entry(
    "LSF",
    parts=("accounting", "adoption", "gpus", "importer", "options", "passthrough", "rules", "survey", "workdirs"),
    directive_prefix="#BSUB",
    script_suffixes=(".lsf", ".bsub"),
    submit_command="bsub",
    folder_variable="LS_SUBCWD",
    step_command="blaunch",
    own_commands=r"\$\{?(?:LSB_\w+|LS_SUBCWD)|(?<![\w./-])(?:jsrun|blaunch)(?= )",
)
