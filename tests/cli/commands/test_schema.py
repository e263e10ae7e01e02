import json

import jsonschema
import pytest
import yaml

from hpckit import cli, folders

FILES = {
    "job": sorted(folders.bundled("examples").rglob("*.yaml")),
    "profile": sorted(folders.bundled("clusters").glob("*.yaml")),
}


def validator(kind, capsys):
    assert cli.main(["schema", kind]) == 0
    schema = json.loads(capsys.readouterr().out)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize("kind", FILES)
def test_every_bundled_file_passes_its_schema(kind, capsys):
    checker = validator(kind, capsys)
    assert FILES[kind]
    for path in FILES[kind]:
        assert [error.message for error in checker.iter_errors(yaml.safe_load(path.read_text()))] == [], path


@pytest.mark.parametrize(
    ("kind", "keys"),
    [("job", {"resources": {"partiton": "gpu"}}), ("job", {"launcher": "ssh"}), ("profile", {"scheduler": "pbs"})],
)
def test_an_editor_can_tell_a_mistake(kind, keys, capsys):
    assert not validator(kind, capsys).is_valid(keys)
