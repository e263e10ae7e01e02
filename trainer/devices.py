"""Give each rank its own GPU."""

from typing import Any


def claim_gpu(config: Any, local_rank: int) -> str:
    """Leave this rank one GPU in `tf.config`, and name the device. Call it before any tensor is made."""
    gpus = config.list_physical_devices("GPU")
    if not gpus:
        return "CPU"
    # A scheduler that binds GPUs to tasks shows each rank only its own, as number 0.
    index = local_rank % len(gpus)
    config.set_visible_devices(gpus[index], "GPU")
    config.experimental.set_memory_growth(gpus[index], True)
    return f"GPU {index}"
