description: Any lab's GPU machines, with no scheduler; extend it with `nodes` and an `ssh` section
notes: |
  `nodes` lists the machines, and `ssh.host` the one through which they are reached, if any. Without `nodes`,
  jobs run on `ssh.host` itself. It rests on nvidia-smi's manual, and hasn't been tried on your site.
scheduler: direct
