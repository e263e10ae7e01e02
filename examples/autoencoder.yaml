# Trains a convolutional autoencoder on the sample of Fashion-MNIST that comes with the trainer.
name: autoencoder
code: ..
command: >-
  python -m trainer.task --config_file trainer/configs/autoencoder-small.yaml
  --data_path trainer/data/fashion-sample.npz --lr "$lr" "$@"
params: {lr: 0.01}
resources:
  gpus: 1
  cpus_per_task: 2
  memory: 4G
  time: 30m
environment:
  modules: [python, cuda, cudnn]
  install: {project: ., extras: [mpi4py]}  # Current TensorFlow. One process uses no MPI.
outputs: [results/, metrics.json]

clusters:
  local:
    resources: {gpus: 0, cpus_per_task: 1, memory: 2G}
    environment: {modules: []}
  gce:  # A VM and a container have no modules: their images hold Python and CUDA.
    environment: {modules: []}
  determined:
    resources: {memory: null}
    environment: {modules: []}
