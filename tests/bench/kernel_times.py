"""When each kernel ran on the card, from CUPTI, which comes with the CUDA Toolkit."""

import contextlib
import ctypes
import functools
import struct
from collections import Counter
from ctypes import CFUNCTYPE, POINTER, byref, c_size_t, c_uint32, c_void_p

CONCURRENT_KERNEL = 10
# A CUpti_ActivityKernel record's kind, start, end and name.
RECORD = struct.Struct("<I12xQQ72xQ")
BUFFER_BYTES = 16 << 20

_buffers, _spans = {}, []


@CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
def _give(address, size, most_records):
    buffer = ctypes.create_string_buffer(BUFFER_BYTES)
    address[0], size[0], most_records[0] = ctypes.addressof(buffer), BUFFER_BYTES, 0
    _buffers[address[0]] = buffer


@CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)
def _take(_context, _stream, address, _size, filled):
    record = c_void_p()
    while _cupti().cuptiActivityGetNextRecord(c_void_p(address), c_size_t(filled), byref(record)) == 0:
        kind, start, end, name = RECORD.unpack(ctypes.string_at(record, RECORD.size))
        if kind == CONCURRENT_KERNEL:
            _spans.append((start / 1000, end / 1000, ctypes.string_at(name).decode()[:34]))
    del _buffers[address]


@functools.cache
def _cupti():
    library = ctypes.CDLL("libcupti.so.13")
    assert library.cuptiActivityRegisterCallbacks(_give, _take) == 0
    return library


@contextlib.contextmanager
def tracing():
    """Gives a list that afterwards holds each kernel's start and end, in microseconds, and its name."""
    spans = []
    assert _cupti().cuptiActivityEnable(CONCURRENT_KERNEL) == 0
    yield spans
    _cupti().cuptiActivityFlushAll(1)
    _cupti().cuptiActivityDisable(CONCURRENT_KERNEL)
    spans += sorted(_spans)
    _spans.clear()


def summary(spans, steps):
    """Microseconds a step. Kernels overlap, so theirs add up to more than the card is busy."""
    times, busy, reached = Counter(), 0, 0
    for start, end, name in spans:
        times[name] += (end - start) / steps
        busy += max(0, end - max(start, reached))
        reached = max(reached, end)
    return {"card busy": busy / steps, **{name: time for name, time in times.most_common() if time >= 0.1}}


def of(run, steps=500):
    with tracing() as spans:
        run.step(steps).context.getState(positions=True)
    return ", ".join(f"{name} {time:.1f}" for name, time in summary(spans, steps).items())
