"""A stand-in for the parts of TensorRT that need a GPU. It shows what Graftwork asks, and no more.

The parser, the configuration and the enumerations are TensorRT-RTX's own. An engine is the ONNX
model itself, which ONNX Runtime runs, and the driver's memory is the host's. Each class has the
name of TensorRT's, and a test holds its members against the real one's.
"""

import ctypes
import os
import pickle
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import tensorrt_rtx as real
from tensorrt_rtx import (  # noqa: F401
    BuilderFlag,
    ILogger,
    IOutputAllocator,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    SerializationFlag,
    TensorIOMode,
    get_plugin_registry,
    init_libnvinfer_plugins,
    volume,
)

__version__ = "0.stand-in"
MAGIC = b"ftrt\0\0\0\0"
_parsed = SimpleNamespace(model=None, profiles=[])


class _Driver:
    def __init__(self):
        self.buffers = {}

    def __getattr__(self, name):
        assert name in ("cuInit", "cuDeviceGet", "cuDevicePrimaryCtxRetain", "cuCtxSetCurrent",
                        "cuStreamCreate", "cuStreamSynchronize")  # fmt: skip
        return lambda *_: 0

    def cuMemAlloc_v2(self, address, size):
        buffer = ctypes.create_string_buffer(size.value)
        address._obj.value = ctypes.addressof(buffer)
        self.buffers[address._obj.value] = buffer

    def cuMemFree_v2(self, address):
        del self.buffers[address.value]

    def cuMemcpyHtoD_v2(self, to, source, size):
        ctypes.memmove(to, source, size.value)

    cuMemcpyDtoH_v2 = cuMemcpyHtoD_v2


_load = ctypes.CDLL
if os.environ.get("STAND_IN_GPU"):
    ctypes.CDLL = lambda name, *more: _Driver() if name == "libcuda.so.1" else _load(name, *more)


def _meet_fault(step):
    if os.environ.get("STAND_IN_CRASH") == step:
        os.kill(os.getpid(), signal.SIGSEGV)
    if os.environ.get("STAND_IN_HANG") == step:
        Path("hanging").write_text(str(os.getpid()))
        time.sleep(600)


class OnnxParser(real.OnnxParser):
    def parse_from_file(self, path):
        _meet_fault("parse")
        _parsed.model = onnx.load(path)
        return super().parse_from_file(path)


class Builder(real.Builder):
    def create_optimization_profile(self):
        _parsed.profiles.append(super().create_optimization_profile())
        return _parsed.profiles[-1]

    def build_serialized_network(self, network, config):
        _meet_fault("build")
        flags = {name for name, flag in BuilderFlag.__members__.items() if config.get_flag(flag)}
        ports = {}
        for port in map(network.get_input, range(network.num_inputs)):
            getter = "get_shape_input" if port.is_shape_tensor else "get_shape"
            ranges = [
                list(map(list, getattr(each, getter)(port.name))) for each in _parsed.profiles
            ]
            ranges = [each or [list(port.shape)] * 3 for each in ranges or [[]]]
            ports[port.name] = (int(port.dtype), list(port.shape), port.is_shape_tensor, ranges)
        for port in map(network.get_output, range(network.num_outputs)):
            ports[port.name] = (int(port.dtype), list(port.shape), False, None)
        for weight in _parsed.model.graph.initializer if "STRIP_PLAN" in flags else []:
            weight.raw_data = bytes(len(weight.raw_data))
        workspace = config.get_memory_pool_limit(MemoryPoolType.WORKSPACE)
        return MAGIC + pickle.dumps((_parsed.model, ports, flags, workspace))


class Runtime:
    def __init__(self, logger):
        self._logger = logger

    def deserialize_cuda_engine(self, plan):
        if not plan.startswith(MAGIC):
            return self._logger.log(ILogger.Severity.ERROR, "The engine is of another version")
        return ICudaEngine(*pickle.loads(plan[len(MAGIC) :]))


class ICudaEngine:
    def __init__(self, model, ports, flags, workspace):
        self._model, self._ports, self._flags, self._workspace = model, ports, flags, workspace

    num_io_tensors = property(lambda self: len(self._ports))
    num_optimization_profiles = property(lambda self: len(next(iter(self._ports.values()))[3]))
    refittable = property(lambda self: "REFIT" in self._flags)

    def get_tensor_name(self, index):
        return list(self._ports)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if self._ports[name][3] else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return real.DataType(self._ports[name][0])

    def get_tensor_shape(self, name):
        return self._ports[name][1]

    def is_shape_inference_io(self, name):
        return self._ports[name][2]

    def get_tensor_profile_shape(self, name, profile):
        return self._ports[name][3][profile]

    def get_tensor_profile_values(self, profile, name):
        return self._ports[name][3][profile]

    def create_execution_context(self):
        return IExecutionContext(self)

    def create_serialization_config(self):
        return SimpleNamespace(clear_flag=lambda _: None, set_flag=lambda _: None)

    def serialize_with_config(self, _config):
        return MAGIC + pickle.dumps((self._model, self._ports, self._flags, self._workspace))


class IExecutionContext:
    active_optimization_profile = 0

    def __init__(self, engine):
        self._engine, self._shapes, self._addresses, self._allocators = engine, {}, {}, {}
        self._session = onnxruntime.InferenceSession(engine._model.SerializeToString())

    def set_optimization_profile_async(self, profile, _stream):
        self.active_optimization_profile = profile
        return True

    def set_input_shape(self, name, shape):
        self._shapes[name] = shape
        low, _, high = self._engine.get_tensor_profile_shape(name, self.active_optimization_profile)
        return self._engine.is_shape_inference_io(name) or np.all(
            np.clip(shape, low, high) == shape
        )

    def set_tensor_address(self, name, address):
        self._addresses[name] = address

    def set_output_allocator(self, name, allocator):
        self._allocators[name] = allocator

    def _read(self, name):
        array = np.empty(self._shapes[name], real.nptype(self._engine.get_tensor_dtype(name)))
        ctypes.memmove(array.ctypes.data, self._addresses[name], array.nbytes)
        return array

    def execute_async_v3(self, stream):
        _meet_fault("run")
        feed = {name: self._read(name) for name in self._shapes}
        results = self._session.run(list(self._allocators), feed)
        for (name, allocator), result in zip(self._allocators.items(), results, strict=True):
            address = allocator.reallocate_output_async(name, 0, result.nbytes, 256, stream)
            ctypes.memmove(address, result.tobytes(), result.nbytes)
            allocator.notify_shape(name, result.shape)
        return True


class Refitter:
    def __init__(self, engine, _logger):
        self._weights = {weight.name: weight for weight in engine._model.graph.initializer}
        self._given = {}

    def get_all_weights(self):
        return list(self._weights)

    def get_weights_prototype(self, name):
        return real.Weights(onnx.numpy_helper.to_array(self._weights[name]).copy())

    def get_missing_weights(self):
        return [name for name in self._weights if name not in self._given]

    def refit_cuda_engine(self):
        for name, weight in self._weights.items():
            weight.CopyFrom(self._given[name])
        return True


class OnnxParserRefitter:
    def __init__(self, refitter, _logger):
        self._refitter = refitter

    def refit_from_file(self, path):
        wanted = {name: (it.data_type, it.dims) for name, it in self._refitter._weights.items()}
        for weight in onnx.load(path).graph.initializer:
            if wanted.get(weight.name) == (weight.data_type, weight.dims):
                self._refitter._given[weight.name] = weight
        return not self._refitter.get_missing_weights()
