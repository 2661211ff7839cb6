"""Python runs this as it starts. A PyTorch for the CPU has no `torch.cuda` of use, so this gives it the usual parts."""

import torch


def _start():
    torch.cuda._initialized = True


def _exchange_device(index):
    return torch._C._accelerator_exchangeDevice(index) if index >= 0 else -1


torch.cuda._lazy_init = _start
torch.cuda.is_available = lambda: True
torch.cuda.is_current_stream_capturing = lambda: False
torch.cuda.get_device_name = lambda device=None: "a simulated GPU"
torch.cuda.device_count = lambda: 2
torch.cuda.current_device = torch.accelerator.current_device_index
torch.cuda.synchronize = torch.accelerator.synchronize
torch.cuda._exchange_device = torch.cuda._maybe_exchange_device = _exchange_device
# Activation checkpointing saves the generators, which it needs only to run code again. hfta never lets it.
torch.cuda.get_rng_state = lambda device="cuda": torch.zeros(0, dtype=torch.uint8)
