from functools import partial

from tests.contract.clusters import LIVE, MANY_JOBS, SHELL, Kind, Site

FEATURES = SHELL | MANY_JOBS | LIVE | {"modules", "gpus", "mpi", "nodes", "memory-limit"}


def start(request, flavour):
    lsf = request.getfixturevalue("cluster").add_lsf(flavour=flavour)
    yield Site(lsf.profile, lsf.run)


SITES = [
    Kind("lsf", partial(start, flavour="lsf10"), FEATURES),
    # What differs is how it is asked and what it answers. It doesn't say why it killed a job.
    Kind("openlava", partial(start, flavour="openlava"), {"sweeps", "steps", "gpus"}),
]
