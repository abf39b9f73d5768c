"""Drives the user's TensorRT for Graftwork, which embeds this script: see process.cpp.

Each request names a method of `Host` as its "step", and has that method's arguments. The reply is
what the method returns. Nothing is decided here.
"""

from __future__ import annotations

import ctypes
import importlib
import os
import select
import threading
import time
from pathlib import Path
from typing import Any

import graftwork_channel as channel

PIECE_BYTES = 1 << 22
DTYPES = {
    "FLOAT": "float32",
    "HALF": "float16",
    "BF16": "bfloat16",
    "FP8": "float8_e4m3fn",
    "FP4": "float4_e2m1fn",
    "E8M0": "float8_e8m0fnu",
}


def name_of(dtype: Any) -> str:
    return DTYPES.get(dtype.name, str(dtype.name).lower())


class StepError(Exception):
    """TensorRT has logged why."""


def require(result: Any, what: str) -> Any:
    if result is None or result is False:
        raise StepError(what)
    return result


class Device:
    """The first GPU, through the driver's own library, so that no CUDA package is needed."""

    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.stream, self.buffers = ctypes.c_void_p(), list[ctypes.c_void_p]()

    def call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self.driver, function)(*arguments):
            raise StepError(f"{function} failed with CUDA error {status}")

    def open(self) -> None:
        device, context = ctypes.c_int(), ctypes.c_void_p()
        self.call("cuDeviceGet", ctypes.byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreate", ctypes.byref(self.stream), 0)

    def allocate(self, size: int) -> int:
        address = ctypes.c_void_p()
        self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(size, 1)))
        self.buffers.append(address)
        return address.value or 0

    def upload(self, data: bytes) -> int:
        address = self.allocate(len(data))
        self.call("cuMemcpyHtoD_v2", ctypes.c_void_p(address), data, ctypes.c_size_t(len(data)))
        return address

    def download(self, address: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        if size:
            self.call("cuMemcpyDtoH_v2", data, ctypes.c_void_p(address), ctypes.c_size_t(size))
        return data.raw

    def free_all(self) -> None:
        while self.buffers:
            self.call("cuMemFree_v2", self.buffers.pop())


def make_logger(trt: Any, errors: list[str]) -> Any:
    class Logger(trt.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, text: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                errors.append(text)

    return Logger()


def make_allocator(trt: Any, device: Device, addresses: dict[str, int], shapes: Any) -> Any:
    """An output's shape may depend on the data, so TensorRT asks for its memory as it runs."""

    class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
        def reallocate_output(self, name: str, _old: int, size: int, *_: Any) -> int:
            addresses[name] = device.allocate(size)
            return addresses[name]

        reallocate_output_async = reallocate_output

        def notify_shape(self, name: str, shape: Any) -> None:
            shapes[name] = list(shape)

    return Allocator()


class Host:
    def __init__(self) -> None:
        self.errors: list[str] = []
        self.device: Any = None
        self.context: Any = None

    def start(self, package: str) -> Any:
        """None if that package is not installed."""
        try:
            self.trt = importlib.import_module(package)
        except ModuleNotFoundError as error:
            if error.name == package:
                return None
            raise
        self.logger = make_logger(self.trt, self.errors)
        self.trt.init_libnvinfer_plugins(self.logger, "")
        try:
            self.device = Device()
        except (OSError, StepError):
            self.device = None
        targets = getattr(self.trt, "ComputeCapability", None)
        return {
            "version": self.trt.__version__,
            "has_gpu": self.device is not None,
            "compute_capabilities": list(targets.__members__) if targets else [],
        }

    def load_plugins(self, path: str) -> None:
        """A library registers its plugins as it loads, or else lists them."""
        library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        if hasattr(library, "getCreators") or hasattr(library, "getPluginCreators"):
            self.trt.get_plugin_registry().load_library(path)

    def make_builder(self) -> None:
        self.builder = self.trt.Builder(self.logger)

    def parse(self, path: str) -> Any:
        strongly_typed = self.trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED
        self.network = network = self.builder.create_network(1 << int(strongly_typed))
        self.parser = self.trt.OnnxParser(network, self.logger)
        if not self.parser.parse_from_file(path):
            faults = [self.parser.get_error(index) for index in range(self.parser.num_errors)]
            require(bool(faults), "the parser failed")
            return {
                "faults": [
                    {"node": each.node_name(), "op": each.node_operator(), "text": each.desc()}
                    for each in faults
                ]
            }
        sides = {
            "inputs": map(network.get_input, range(network.num_inputs)),
            "outputs": map(network.get_output, range(network.num_outputs)),
        }
        return {
            side: [
                {
                    "name": port.name,
                    "dtype": name_of(port.dtype),
                    "shape": list(port.shape),
                    "is_shape_tensor": port.is_shape_tensor,
                }
                for port in ports
            ]
            for side, ports in sides.items()
        }

    def configure(self, flags: Any, workspace: Any, targets: Any, profiles: Any) -> None:
        self.config = config = self.builder.create_builder_config()
        for name, is_set in flags.items():
            (config.set_flag if is_set else config.clear_flag)(getattr(self.trt.BuilderFlag, name))
        if workspace is not None:
            config.set_memory_pool_limit(self.trt.MemoryPoolType.WORKSPACE, workspace)
        if targets:
            config.num_compute_capabilities = len(targets)
        for index, name in enumerate(targets):
            target = getattr(self.trt.ComputeCapability, name)
            require(config.set_compute_capability(target, index), f"{name} was refused")
        for ranges in profiles:
            profile = self.builder.create_optimization_profile()
            for name, is_shape_tensor, points in ranges:
                (profile.set_shape_input if is_shape_tensor else profile.set_shape)(name, *points)
            require(config.add_optimization_profile(profile) >= 0, "a profile was refused")

    def load_timing_caches(self, paths: list[str]) -> Any:
        """The first that does not start as this TensorRT's caches do, if any."""
        self.cache = self.config.create_timing_cache(b"")
        signature = bytes(self.cache.serialize())[:4]
        for path in paths:
            data = Path(path).read_bytes()
            if not data.startswith(signature):
                return path
            earlier = require(self.config.create_timing_cache(data), f"{path} is damaged")
            self.cache.combine(earlier, ignore_mismatch=False)
        require(self.config.set_timing_cache(self.cache, False), "the timing cache was refused")
        return None

    def build(self) -> None:
        plan = self.builder.build_serialized_network(self.network, self.config)
        self.result = require(plan, "the builder failed")

    def serialize_timing_cache(self) -> None:
        self.result = self.config.get_timing_cache().serialize()

    def send_result(self) -> None:
        """Its size and then its pieces, before the reply."""
        result = memoryview(self.result).cast("B")
        channel.send(len(result))
        for start in range(0, len(result), PIECE_BYTES):
            channel.send_bytes(bytes(result[start : start + PIECE_BYTES]))

    def load_engine(self) -> Any:
        """The engine follows the request."""
        plan = channel.receive_bytes()
        self.device.open()
        self.runtime = self.trt.Runtime(self.logger)
        self.engine = require(self.runtime.deserialize_cuda_engine(plan), "it was refused")
        self.sides: Any = {"inputs": [], "outputs": []}
        for name in map(self.engine.get_tensor_name, range(self.engine.num_io_tensors)):
            is_input = self.engine.get_tensor_mode(name) == self.trt.TensorIOMode.INPUT
            self.sides["inputs" if is_input else "outputs"].append(self._describe(name, is_input))
        return {**self.sides, "refittable": self.engine.refittable}

    def _describe(self, name: str, is_input: bool) -> Any:
        engine, ranges = self.engine, []
        is_shape_tensor = engine.is_shape_inference_io(name)
        for profile in range(engine.num_optimization_profiles if is_input else 0):
            if is_shape_tensor:
                points = engine.get_tensor_profile_values(profile, name)
            else:
                points = engine.get_tensor_profile_shape(name, profile)
            ranges.append([list(point) for point in points])
        return {
            "name": name,
            "dtype": name_of(engine.get_tensor_dtype(name)),
            "shape": list(engine.get_tensor_shape(name)),
            "is_shape_tensor": is_shape_tensor,
            "ranges": ranges,
        }

    def list_weights(self) -> Any:
        self.refitter = self.trt.Refitter(self.engine, self.logger)
        names = self.refitter.get_all_weights()
        weights = map(self.refitter.get_weights_prototype, names)
        return [[name, name_of(each.dtype), each.size] for name, each in zip(names, weights)]

    def refit(self, path: str) -> Any:
        """The weights that are still missing. With none, the engine is the result."""
        reader = self.trt.OnnxParserRefitter(self.refitter, self.logger)
        is_read = reader.refit_from_file(path)
        if missing := self.refitter.get_missing_weights():
            return missing
        require(is_read and self.refitter.refit_cuda_engine(), "the weights were refused")
        settings, flags = self.engine.create_serialization_config(), self.trt.SerializationFlag
        settings.clear_flag(flags.EXCLUDE_WEIGHTS)
        if hasattr(flags, "INCLUDE_REFIT"):  # Without it, a stripped engine is refitted only once.
            settings.set_flag(flags.INCLUDE_REFIT)
        self.result = require(self.engine.serialize_with_config(settings), "it cannot be saved")
        return []

    def run(self, profile: int, names: list[str]) -> None:
        """The inputs follow the request. The seconds and the outputs come before the reply."""
        inputs = {name: (channel.receive()["shape"], channel.receive_bytes()) for name in names}
        self.context = self.context or require(self.engine.create_execution_context(), "no context")
        context, device = self.context, self.device
        if context.active_optimization_profile != profile:
            require(context.set_optimization_profile_async(profile, device.stream.value), "profile")
        on_host = {}
        for name, (shape, data) in inputs.items():
            if self.engine.is_shape_inference_io(name):
                on_host[name] = ctypes.create_string_buffer(data)
            address = ctypes.addressof(on_host[name]) if name in on_host else device.upload(data)
            require(context.set_input_shape(name, shape), f"the shape of {name} was refused")
            context.set_tensor_address(name, address)
        addresses: dict[str, int] = {}
        shapes: dict[str, list[int]] = {}
        self.allocator = make_allocator(self.trt, device, addresses, shapes)
        for port in self.sides["outputs"]:
            context.set_tensor_address(port["name"], 0)
            context.set_output_allocator(port["name"], self.allocator)

        start = time.perf_counter()
        require(context.execute_async_v3(device.stream.value), "the run failed")
        device.call("cuStreamSynchronize", device.stream)
        seconds = time.perf_counter() - start
        outputs = [self._fetch(port, addresses, shapes) for port in self.sides["outputs"]]
        device.free_all()
        channel.send(seconds)
        for header, data in outputs:
            channel.send(header)
            channel.send_bytes(data)

    def _fetch(self, port: Any, addresses: dict[str, int], shapes: Any) -> Any:
        name = port["name"]
        shape = shapes[name] if name in shapes else list(self.context.get_tensor_shape(name))
        size = -int(-self.trt.volume(shape) * self.engine.get_tensor_dtype(name).itemsize // 1)
        data = self.device.download(addresses.get(name, 0), size)
        return {"dtype": port["dtype"], "shape": shape}, data


def end_with_the_library() -> None:
    """A build would go on for minutes after Graftwork was killed."""
    watcher = select.poll()
    watcher.register(channel.DESCRIPTOR, select.POLLHUP)
    watcher.poll()
    os._exit(0)


def main() -> None:
    for stream in (1, 2):  # TensorRT prints some faults itself. They go by the channel too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    threading.Thread(target=end_with_the_library, daemon=True).start()
    host = Host()
    while True:
        request = channel.receive()
        host.errors.clear()
        try:
            channel.send(getattr(host, request.pop("step"))(**request))
        except Exception as error:
            own = str(error) if isinstance(error, StepError) else f"{type(error).__name__}: {error}"
            channel.send_failure("Unsupported", host.errors[0] if host.errors else own)


if __name__ == "__main__":
    main()
