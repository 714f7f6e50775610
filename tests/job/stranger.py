"""Runs on a test host, for test_paths.py. Either says "ready", and then goes on until its input ends.

stranger.py record FILE           keeps what arrives on this host's TCP connections
stranger.py call FILE HOST PORT...  sends that to those ports, and garbage
"""

import contextlib
import json
import random
import select
import socket
import struct
import sys
from pathlib import Path

IP_PACKETS = 0x0800


def record(file: Path) -> None:
    streams: dict[bytes, dict[int, bytes]] = {}
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(IP_PACKETS))
    tap.bind(("eth0", IP_PACKETS))
    print("ready", flush=True)
    while tap in select.select([tap, sys.stdin], [], [])[0]:
        packet = tap.recv(1 << 17)
        segment = packet[(packet[0] & 15) * 4 :]
        if packet[9] == socket.IPPROTO_TCP and (data := segment[(segment[12] >> 4) * 4 :]):
            streams.setdefault(packet[12:16] + segment[:4], {})[int.from_bytes(segment[4:8], "big")] = data
    file.write_text(json.dumps([b"".join(parts.values()).hex() for parts in streams.values()]))


def call(file: Path, host: str, *ports: str) -> None:
    noise, held = random.Random(1), []
    texts = [b"", b"x", b"GET / HTTP/1.0\r\n\r\n", bytes(70000), b"\xff" * 70000]
    texts += [noise.randbytes(size) for size in (7, 16, 64, 999, 70000)]
    texts += [bytes([first]) + bytes(255) for first in range(8)]
    texts += map(bytes.fromhex, json.loads(file.read_text()))
    for port in ports:
        for text in texts:
            for ending in ("hold", "close", "reset"):
                link = socket.create_connection((host, int(port)))
                with contextlib.suppress(OSError):
                    link.send(text, socket.MSG_DONTWAIT)
                if ending == "reset":
                    link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                if ending == "hold":
                    held.append(link)
                else:
                    link.close()
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    {"record": record, "call": call}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
