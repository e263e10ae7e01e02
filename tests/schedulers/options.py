"""For the tests of the tokenizers, which read both a script's header and a job file's `directives`."""

from hypothesis import strategies as st

from hpckit.schedulers.tokenizer import Entries

TRICKY = st.lists(st.sampled_from([*"a1 #='\"\\$-\u00e9", " -p x", "--time=5"]), min_size=1, max_size=8).map("".join)


def read(tokenizer, text):
    return list(tokenizer.options([(0, text)], Entries(), strict=False))
