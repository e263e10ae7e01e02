import pytest

from hpckit import schedulers
from hpckit.diagnosis import rules

TAG = "k3x9fa/submissions/1/0"


@pytest.mark.parametrize(
    ("code", "sentence", "cause"),
    [
        ("@needs", "waits for an earlier step", "that it needs"),
        ("@turn", "waits for its turn", ""),
        ("@gpus 1", "waits for 1 idle GPU", "isn't free"),
        ("@gpus 1  @behind m2x8ab", "waits for 1 idle GPU, behind run m2x8ab", "earlier job"),
        ("@gpus 2 2080 ti @error ps failed", "waits for 2 idle 2080 ti GPUs (ps failed)", "isn't free"),
    ],
)
def test_a_wait_reads_the_same_from_a_runners_code_and_an_earlier_runners_sentence(code, sentence, cause):
    for written in (code, sentence):
        snapshot = schedulers.dialect("direct").parse_queue(f"listed\nwaiting 41 {TAG} {written}\n")
        assert snapshot.rows[TAG, None].reason == sentence
    assert cause in rules.first("direct", "waiting", [sentence]).cause
