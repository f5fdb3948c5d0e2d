"""Compiles a source beside this file against the installed TensorFlow, once, and loads it."""

import ctypes
import hashlib
import importlib.util
import os
import subprocess
from pathlib import Path


def load_library(name: str) -> ctypes.CDLL:
    source = Path(__file__).with_name(name)
    root = Path(importlib.util.find_spec("tensorflow").origin).parent  # type: ignore
    key = hashlib.sha256(source.read_bytes() + f"{root}{root.stat().st_mtime}".encode())
    cache = source.parents[2] / "build"
    built = cache / f"{source.stem}-{key.hexdigest()[:12]}.so"
    if not built.exists():
        cache.mkdir(parents=True, exist_ok=True)
        partial = built.with_suffix(f".{os.getpid()}")
        flags = ["-shared", "-fPIC", "-w", "-std=c++17", "-DNDEBUG", "-DEIGEN_MAX_ALIGN_BYTES=64"]
        flags += [f"-I{root}/include", f"-L{root}", f"-Wl,-rpath,{root}"]
        flags += [f"-I{root}/include/external/{x}" for x in ("highwayhash", "farmhash_archive/src")]
        libraries = ["-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2"]
        subprocess.run(["g++", *flags, source, "-o", partial, *libraries], check=True)
        partial.rename(built)
    return ctypes.CDLL(str(built))
