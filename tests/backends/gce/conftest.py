import json

import pytest

from testcluster.gce.cloud import BUCKET
from tests.contract.clusters.gce import checked_cloud
from tests.user import User


@pytest.fixture
def cloud(tmp_path):
    with checked_cloud(tmp_path / "cloud") as started:
        yield started


@pytest.fixture
def user(cloud, tmp_path):
    """Their VMs end with the cloud, so nothing has to be cancelled."""
    someone = User(tmp_path / "project")
    someone.env |= {"HPCKIT_CLUSTER": str(cloud.profile), "HPCKIT_YES": "1"}
    return someone


@pytest.fixture
def bucket(cloud):
    return cloud.storage.buckets[BUCKET]


@pytest.fixture
def set_options(cloud):
    """Change keys in the profile's `gce` section."""

    def change(**options):
        profile = json.loads(cloud.profile.read_text())
        cloud.profile.write_text(json.dumps(profile | {"gce": profile["gce"] | options}))

    return change
