import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from hpckit.config.schema import yaml_reader, yaml_writer
from hpckit.config.schema.yaml_reader import Where
from hpckit.config.schema.yaml_writer import Commented
from hpckit.errors import InputError

TRICKY = st.lists(st.sampled_from([*" \t\n#:-?,[]{}'\"\\%~|>&*!a0.\x1b\x85\xe9\u2028\ufeff", "null", "no", "12:00"]))
TEXT = st.text(st.characters(codec="utf-8"), max_size=8) | TRICKY.map("".join)


@given(TEXT, TEXT)
def test_any_text_is_read_back_the_same_by_hpckit_and_by_plain_yaml(text, comment):
    keys = {"a": text, "b": {"c": [text], "d": text}, "e": [text] * 60}
    written = yaml_writer.dump({**keys, "a": Commented(text, comment)}, comment)
    assert yaml_reader.to_data(yaml_reader.parse(written, Where("file"))) == yaml.safe_load(written) == keys


def test_a_script_with_tabs_and_trailing_spaces_is_still_a_block():
    assert yaml_writer.dump({"command": "a  \n\tb\n"}) == "command: |\n  a  \n  \tb\n"


def test_a_file_that_exists_is_left_alone(tmp_path):
    yaml_writer.create(tmp_path / "job.yaml", "first")
    with pytest.raises(InputError, match="exists already"):
        yaml_writer.create(tmp_path / "job.yaml", "second")
    assert (tmp_path / "job.yaml").read_text() == "first"
