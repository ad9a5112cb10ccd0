"""Asks llama.cpp b9222's library for the rows of a picture, which none of its programs prints."""

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from twin import Array

IMAGE_CHUNK = 1


class ModelOptions(ctypes.Structure):
    _fields_ = [("defaults", c_void_p * 9)]


class Options(ctypes.Structure):
    _fields_ = [
        ("use_gpu", c_bool),
        ("print_timings", c_bool),
        ("threads", c_int),
        ("markers", c_char_p * 2),
        ("flash_attention", c_int),
        ("warm_up", c_bool),
        ("least_tokens", c_int),
        ("most_tokens", c_int),
        ("callback", c_void_p * 2),
    ]


class Text(ctypes.Structure):
    _fields_ = [("text", c_char_p), ("add_special", c_bool), ("parse_special", c_bool)]


class Mtmd:
    def __init__(self, bin_folder: Path, model: Path) -> None:
        self.library = ctypes.CDLL(str(bin_folder.parent / "lib" / "libmtmd.so"))
        self.library.ggml_backend_load_all_from_path(bytes(bin_folder))
        options = self.call(ModelOptions, "llama_model_default_params")
        self.model = self.pointer("llama_model_load_from_file", bytes(model), options)

    def call(self, result: Any, name: str, *arguments: Any) -> Any:
        function = self.library[name]
        function.restype = result
        return function(*arguments)

    def pointer(self, name: str, *arguments: Any) -> c_void_p:
        if not (address := self.call(c_void_p, name, *arguments)):
            raise RuntimeError(f"{name} failed")
        return c_void_p(address)

    def rows(self, projector: Path, picture: Image.Image) -> Array:
        """Of the picture's first part. It must have its final size already."""
        options = self.call(Options, "mtmd_context_params_default")
        options.use_gpu, options.warm_up, options.flash_attention = False, False, 0
        options.threads, options.least_tokens = 1, 1
        context = self.pointer("mtmd_init_from_file", bytes(projector), self.model, options)
        bitmap = self.pointer("mtmd_bitmap_init", *picture.size, picture.tobytes())
        chunks = self.pointer("mtmd_input_chunks_init")
        text = ctypes.byref(Text(self.call(c_char_p, "mtmd_default_marker"), False, True))
        self.call(c_int, "mtmd_tokenize", context, chunks, text, ctypes.byref(bitmap), c_size_t(1))
        count = self.call(c_size_t, "mtmd_input_chunks_size", chunks)
        parts = (self.pointer("mtmd_input_chunks_get", chunks, c_size_t(i)) for i in range(count))
        chunk = next(
            part
            for part in parts
            if self.call(c_int, "mtmd_input_chunk_get_type", part) == IMAGE_CHUNK
        )
        if self.call(c_int, "mtmd_encode_chunk", context, chunk) != 0:
            raise RuntimeError("mtmd_encode_chunk failed")
        tokens = self.call(c_size_t, "mtmd_input_chunk_get_n_tokens", chunk)
        width = self.call(c_int, "llama_model_n_embd", self.model)
        values = self.call(ctypes.POINTER(ctypes.c_float), "mtmd_get_output_embd", context)
        return np.ctypeslib.as_array(values, (tokens, width)).copy()
