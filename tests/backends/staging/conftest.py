import shutil

import pytest

from tests.backends.staging.venvs import wheel
from tests.services import require


def equip(user, tool):
    """Give `local` the system's Python, and uv or not."""
    tools = user.project.parent / "tools"
    tools.mkdir()
    if tool == "uv":
        require(shutil.which("uv"), "uv is not installed")
        (tools / "uv").symlink_to(shutil.which("uv"))
    links = str(user.project / "wheels")
    user.env |= {"PATH": f"{tools}:/usr/bin:/bin", "PIP_FIND_LINKS": links, "UV_FIND_LINKS": links}
    user.tool = tool
    for version in (1, 2):
        wheel(user, "tinydep", version)
    return user


@pytest.fixture(params=["uv", "pip"])
def someone(request, user):
    return equip(user, request.param)


@pytest.fixture
def uv_user(user):
    return equip(user, "uv")
