"""Shares memory with PyTorch in both directions. The GPU kit runs it as a script."""

import sys

import torch
from warpring import Add, Adder, Cell, Mix, Mixer, Runtime


def check(device):
    with Runtime(device) as runtime:
        adders = runtime.launch(Adder)
        numbers = torch.arange(100_000, dtype=torch.int32, device=device)
        left = adders.adopt(numbers * 2)
        total = adders.adopt(torch.zeros_like(numbers), owner=0)
        for more in (0, 2):
            adders[0].ask(Add(left, left, total, offset=0, start=0))
            with adders.lend(total) as loan:
                assert torch.equal(torch.from_dlpack(loan), numbers * 4 + more)
            with adders.lend(left) as loan:
                torch.from_dlpack(loan).add_(1)

        # PyTorch makes the keys on a stream of its own, and the replies stay on the device.
        mixers = runtime.launch(Mixer, 1000)
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            indices = torch.arange(1000, device=device).flip(0)
            replies = mixers.ask_all(Mix, indices, indices * 3)
            assert torch.equal(replies.view(torch.int64), indices * 3)

        blinker = torch.zeros((32, 32), dtype=torch.uint8)
        blinker[5, 4:7] = 1
        cells = runtime.launch_rounds(Cell, blinker.numpy())
        cells.run(1)
        with cells.lend_views() as loan:
            assert torch.equal(torch.from_dlpack(loan).reshape(32, 32).cpu(), blinker.T)


if __name__ == "__main__":
    check(sys.argv[1])
