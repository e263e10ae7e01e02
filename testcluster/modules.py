"""The site's Lmod modules. Each only sets a variable, such as LOADED_CUDA, to its version."""

from pathlib import Path

RULES = {
    "CUDA/11.8.0": "",
    "CUDA/12.6.3": "",
    "cuDNN/9.5.1": 'prereq("CUDA")',
    "Python/3.11": "",
    "OpenMPI/4.1.4": "",
    "gcc/12": 'family("compiler")',
    "intel/19.0": 'family("compiler")',
}
PORTABLE_NAMES = {
    "cuda": "CUDA/12.6.3",
    "cudnn": ["CUDA/12.6.3", "cuDNN/9.5.1"],
    "python": "Python/3.11",
    "openmpi": "OpenMPI/4.1.4",
}


def write_modules(folder: Path) -> None:
    for module, rule in RULES.items():
        name, version = module.split("/")
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / f"{module}.lua").write_text(f'{rule}\nsetenv("LOADED_{name.upper()}", "{version}")\n')
