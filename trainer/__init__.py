"""Two TensorFlow trainers, `trainer.task` and `trainer.unet`, that share one loop on Horovod and mpi4py."""
