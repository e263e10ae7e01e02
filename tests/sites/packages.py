from testcluster import packages
from tests.sites import require


def require_test_cluster(slurm=True):
    """An sbatch or an sshd alone says little: a site's login node has the one, and a Mac the other."""
    missing = packages.missing(packages.HOSTS + (packages.SLURM if slurm else ()))
    require(not missing, f"the test cluster lacks {', '.join(missing)}: run `python3 -m testcluster install`")
