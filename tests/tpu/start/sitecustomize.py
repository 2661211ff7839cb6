"""torch-tpu registers its device only where it finds a TPU's chips. This does so as any Python starts."""

from torch_tpu import _loader

_loader._init_device("tpu")
