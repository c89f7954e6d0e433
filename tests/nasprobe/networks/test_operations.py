import torch

from nasprobe.networks.operations import CPU_NAMES, described


def test_a_gpus_operations_are_named_as_the_cpus():
    def named(name):
        return described(getattr(torch.ops.aten, name).default).name

    assert named("cudnn_batch_norm") == named("native_batch_norm")
    assert named("relu_") == "relu"
    assert all(named(on_gpu) == named(on_cpu) for on_gpu, on_cpu in CPU_NAMES.items())
