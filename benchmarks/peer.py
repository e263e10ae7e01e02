"""Submits job.sh with another tool, and prints a line once the job is queued. commands.py runs this.

python peer.py TOOL USER KEY JUMP_PORT LOGIN_PORT SSH_CONFIG REMOTE_FOLDER
"""

import json
import os
import sys
import uuid
from pathlib import Path

tool, user, key, jump_port, login_port, ssh_config, remote = sys.argv[1:]


def hpc_rocket() -> None:
    import hpcrocket
    from hpcrocket.cli import _builders

    # Its files have no key for a port.
    def connection(config: dict[str, str]) -> object:
        return _builders.ConnectionData("127.0.0.1", user, keyfile=key, port=int(config["host"]))

    _builders.connection_data_from_dict = connection
    script = f"{remote}/rocket.sh"
    copy = [{"from": "job.sh", "to": script, "overwrite": True}]
    config = {"host": login_port, "proxyjumps": [{"host": jump_port}], "copy": copy, "sbatch": script}
    Path("rocket.yml").write_text(json.dumps(config))
    if hpcrocket.main(["hpc-rocket", "launch", "rocket.yml"], hpcrocket.ProductionServiceRegistry()):
        sys.exit("hpc-rocket failed")


def dpdispatcher() -> None:
    from dpdispatcher import Machine, Resources, Submission, Task
    from dpdispatcher.machines.slurm import Slurm

    # It would go on polling for seconds after the job is queued.
    def submit_and_stop(machine: Slurm, job: object, submit=Slurm.do_submit) -> None:
        print(submit(machine, job), flush=True)
        os._exit(0)

    Slurm.do_submit = submit_and_stop
    proxy = f"ssh -F {ssh_config} -W 127.0.0.1:{login_port} jump"
    login = {"hostname": "127.0.0.1", "port": int(login_port), "username": user, "key_filename": key}
    places = {"local_root": ".", "remote_root": remote, "remote_profile": login | {"proxy_command": proxy}}
    machine = Machine.load_from_dict({"batch_type": "Slurm", "context_type": "SSHContext", **places})
    resources = Resources(1, 1, 0, "cpu", 1, custom_flags=["#SBATCH --hold"])
    task = Task(f"true {uuid.uuid4()}", ".", forward_files=["job.sh"])
    Submission(".", machine, resources, task_list=[task]).run_submission(exit_on_submit=True)
    sys.exit("dpdispatcher submitted nothing")


{"hpc-rocket": hpc_rocket, "dpdispatcher": dpdispatcher}[tool]()
