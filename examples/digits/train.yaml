# Trains a small network on the handwritten digits that scikit-learn ships, one rank for each GPU.
name: digits
command: python train.py --lr "$lr" --epochs "$epochs" "$@"
params: {lr: 0.2, epochs: 30}
launcher: mpi
resources:
  nodes: 2
  gpus_per_node: 2
  cpus_per_task: 2
  memory: 4G
  time: 10m
environment:
  modules: [python, openmpi, cuda]
  venv: ~/venvs/ml  # With scikit-learn and mpi4py.
outputs: [model.npz, metrics.json]

clusters:
  local:  # One process, in the environment that you submit from.
    launcher: none
    resources: {nodes: 1, gpus: 0, cpus_per_task: 1, memory: 1G}
    environment: null
  nodes:  # Without a scheduler, a job has one machine.
    resources: {nodes: 1}
