"""Training a job without Ray: in this process alone, or as one of torchrun's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from jdsr.errors import JdsrError
from jdsr.training.runtime import TrainRuntime
from jdsr.training.worker import Worker


@contextmanager
def this_process(runtime: TrainRuntime) -> Iterator[Worker]:
    device = torch.device("cpu")
    if runtime.device == "cuda" or (runtime.device is None and torch.cuda.is_available()):
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        if device.index >= torch.cuda.device_count():
            raise JdsrError(f"runtime.train.device: there is no GPU {device.index}; start fewer processes, or set cpu")
        torch.cuda.set_device(device)
    if dist.is_torchelastic_launched():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield runtime.start_worker(device, runtime.cpus_per_worker or torch.get_num_threads())
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()
