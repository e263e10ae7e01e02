import shutil

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hpckit import shell
from tests.plans import execute
from tests.services import require

TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0") | st.sampled_from("'\"\\$`=~!\n\r{,}"))


@pytest.fixture(params=["bash", "zsh"], scope="module")
def interpreter(request):
    require(shutil.which(request.param), f"{request.param} is not installed")
    return request.param


@settings(max_examples=30)
@given(words=st.lists(TEXT, min_size=1, max_size=20))
@example(words=["=ls", "~", "a\n#BSUB -x", "{a,b}", ""])
def test_any_word_comes_back_as_it_was(interpreter, words):
    escaped = [shell.expandable(word.replace("$", "$$")) for word in words]
    for quoted in (shell.join(words), " ".join(escaped)):
        assert "\r" not in quoted
        assert "\n#BSUB" not in quoted
        assert execute(f"printf '%s\\0' {quoted}", interpreter).stdout.decode().split("\0")[:-1] == words


def test_only_variables_expand(interpreter):
    word = shell.expandable("$A ${A}x $(id) `id` $1 $$A")
    assert execute(f"A='a  b'; printf %s {word}", interpreter).stdout == b"a  b a  bx $(id) `id` $1 $A"


def test_a_path_with_an_unset_variable_stops_the_shell(interpreter):
    assert execute(f"HOME=/h; printf %s {shell.path('~/a b')}", interpreter).stdout == b"/h/a b"
    assert execute(f"echo {shell.path('$NOT_SET/runs')}", interpreter).returncode
