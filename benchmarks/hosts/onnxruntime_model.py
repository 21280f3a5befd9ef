"""The peer in triton_frames.py: ONNX Runtime in Triton's Python back end, with state by hand."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton

START, END = 1, 2  # a request's flags


class TritonPythonModel:
    """Silero runs as one batch. DTLN's file fixes the batch at one, so it can't."""

    def initialize(self, arguments: dict[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        self.x, self.y = config["input"][0]["name"], config["output"][0]["name"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(Path(__file__).with_name("peer.onnx"), options)
        self.states: dict[int, Any] = {}

    def execute(self, requests: list[Any]) -> list[Any]:
        ids = [request.correlation_id() for request in requests]
        frames = [triton.get_input_tensor_by_name(x, self.x).as_numpy()[0, 0] for x in requests]
        for id, request in zip(ids, requests, strict=True):
            if request.flags() & START:
                self.states.pop(id, None)
        outputs = (self.silero if self.x == "input" else self.dtln)(ids, frames)
        for id, request in zip(ids, requests, strict=True):
            if request.flags() & END:
                del self.states[id]
        return [triton.InferenceResponse([triton.Tensor(self.y, y[None, None])]) for y in outputs]

    def silero(self, ids: list[int], frames: list[Any]) -> list[Any]:
        first = np.zeros((1, 64), np.float32), np.zeros((2, 1, 128), np.float32)
        contexts, states = zip(*(self.states.get(id, first) for id in ids), strict=True)
        audio = np.concatenate([np.concatenate(contexts), np.concatenate(frames)], axis=1)
        feed = {"input": audio, "state": np.concatenate(states, axis=1), "sr": np.array(16000)}
        output, state = self.session.run(None, feed)
        for i, id in enumerate(ids):
            self.states[id] = audio[i : i + 1, -64:], state[:, i : i + 1]
        return list(output[:, None])

    def dtln(self, ids: list[int], frames: list[Any]) -> list[Any]:
        first, outputs = np.zeros((1, 2, 128, 2), np.float32), []
        for id, frame in zip(ids, frames, strict=True):
            feed = {self.x: frame, "input_3": self.states.get(id, first)}
            output, self.states[id] = self.session.run(None, feed)
            outputs.append(output)
        return outputs
