"""A voice-activity service over WebSocket, with Silero VAD. It needs `pip install websockets`.

A caller sends 32 ms of audio in each message, as 512 little-endian 16-bit samples at 16 kHz. Each
answer is the probability of speech, as text.
"""

import argparse
import asyncio
import contextlib
import functools

import numpy as np
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

import nestrnn

FRAME_BYTES = 1024


async def listen(batcher: nestrnn.Batcher, socket: ServerConnection) -> None:
    try:
        with batcher.open() as stream, contextlib.suppress(ConnectionClosed):
            async for message in socket:
                if not isinstance(message, bytes) or len(message) != FRAME_BYTES:
                    reason = f"expected {FRAME_BYTES} bytes of audio"
                    await socket.close(CloseCode.INVALID_DATA, reason)
                    return
                frame = np.frombuffer(message, "<i2")[None] / np.float32(32768)
                answer = await stream.step(frame)
                await socket.send(f"{answer['output'].item():.4f}")
    except nestrnn.OverloadedError:
        await socket.close(CloseCode.TRY_AGAIN_LATER, "there are too many callers")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="silero_vad.onnx")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8765)
    given = parser.parse_args()

    model = nestrnn.Model(
        given.model, auto_state=True, context={"input": 64}, bound_inputs={"sr": 16000}
    )
    handler = functools.partial(listen, nestrnn.Batcher(model))
    async with serve(handler, given.host, given.port, compression=None, backlog=1024) as server:
        port = next(iter(server.sockets)).getsockname()[1]
        print(f"listening on ws://{given.host}:{port}", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main())
