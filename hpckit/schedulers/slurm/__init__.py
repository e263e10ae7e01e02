"""Slurm."""

from hpckit.registry import Entry

ENTRY = Entry(
    "Slurm",
    parts=(
        "accounting",
        "adoption",
        "gpus",
        "importer",
        "login_variables",
        "options",
        "passthrough",
        "rules",
        "survey",
        "workdirs",
    ),
    directive_prefix="#SBATCH",
    script_suffixes=(".sbatch", ".slurm"),
    submit_command="sbatch",
    folder_variable="SLURM_SUBMIT_DIR",
    launcher="srun",
    step_command="srun",
    own_commands=r"\$\{?SLURM_\w+|(?<![\w./-])srun(?= )",
)
