# For the scenes of `python -m trainer.make_scenes`. It learns them in under a minute without a GPU.
width: 48
height: 32
n_classes: 5
filters: 8
levels: 3
batch_size: 8
n_epochs: 8
