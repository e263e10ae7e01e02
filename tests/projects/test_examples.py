import sys

import pytest

from hpckit.errors import InputError
from hpckit.projects import examples
from tests.stacks import ROOT

tomllib = pytest.importorskip("tomllib" if sys.version_info >= (3, 11) else "tomli")


@pytest.mark.parametrize("name", examples.JOB_FILES)
def test_an_example_becomes_a_project_that_ships_its_own_folder(user, name):
    job, *_ = examples.write(name, user.project)
    assert "\ncode:" not in job.read_text()
    assert "python " in user("render", job.name, "--cluster", "slurm").stdout


def test_a_file_in_the_way_stops_it_before_anything_is_written(tmp_path):
    (tmp_path / "pyproject.toml").write_text("mine")
    with pytest.raises(InputError, match=r"pyproject\.toml exists already"):
        examples.write("unet", tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("pyproject.toml", "mine")]


def test_both_trainers_can_share_a_project(tmp_path):
    examples.write("unet", tmp_path)
    examples.write("autoencoder", tmp_path)
    assert {path.name for path in tmp_path.glob("*.yaml")} == {"autoencoder.yaml", "unet.yaml", "unet-mpi4py.yaml"}


def test_an_unknown_example_is_refused_with_the_known_ones(tmp_path):
    with pytest.raises(InputError, match="digits, autoencoder, unet"):
        examples.write("gan", tmp_path)


def test_the_written_project_asks_for_the_stacks_that_are_tested(tmp_path):
    examples.write("unet", tmp_path)
    written, tested = (tomllib.loads((folder / "pyproject.toml").read_text()) for folder in (tmp_path, ROOT))
    assert written["tool"]["uv"].items() <= tested["tool"]["uv"].items()
    assert written["project"]["optional-dependencies"].items() <= tested["project"]["optional-dependencies"].items()
