"""The module as a part of its process: signals, exit, symbols and stubs, and the manual."""

import re
import subprocess
import sys
from pathlib import Path

import bank
import pytest
import warpring

START = """
import os, signal, threading, numpy as np
from bank import *
runtime = Runtime(os.environ["BACKEND"])
probes = runtime.launch(Probe)
plate = runtime.launch_rounds(Plate, np.ones((4, 32), np.float32), settings=0.5)
"""


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize("wait", ["next(probes.events())", "plate.run(10**15)"])
def test_ctrl_c_ends_a_wait_that_has_released_the_gil(python, backend, wait):
    script = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    {wait}
except KeyboardInterrupt:
    print(probes[0].ask(Paint(Colour.Red)), plate.run(1).alive)
"""
    assert python(START + script, BACKEND=backend) == "1 128\n"


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_python_exits_with_everything_alive(python, backend):
    script = """
reports = plate.start(10**15)
threading.Thread(target=lambda: next(probes.events()), daemon=True).start()
numbers = np.ones(4, np.float32)
loan = probes.lend(probes.adopt(numbers) if runtime.backend == "cpu" else probes.buffer(numbers))
capsule = loan.__dlpack__()
print("done")
"""
    assert python(START + script, BACKEND=backend) == "done\n"


def test_the_module_exports_nothing_but_its_entry():
    (library,) = Path(bank.__file__).parent.glob("*.so")
    symbols = subprocess.check_output(["nm", "-Dj", library], text=True).split()
    assert "PyInit_bank" in symbols
    assert [name for name in symbols if re.match("cu[A-Z]", name)] == []


def test_the_package_ships_its_current_stubs():
    assert Path(warpring.__file__).with_name("_actors.pyi").read_text() == warpring.stubs()


def test_mypy_knows_the_types_from_the_stubs(tmp_path):
    (tmp_path / "bank.pyi").write_text(bank.stubs())
    (tmp_path / "user.py").write_text("""from bank import *
actor = Runtime().launch(Probe)[0]
total: float = actor.ask(Deposit(1))
shape: Shape = Shape.Circle(radius=1.0)
text: str = actor.ask(Paint(Colour.Red))
Deposit("1")
""")
    command = [sys.executable, "-m", "mypy", "--strict", "user.py"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"(\S+): error", printed) == ["user.py:5", "user.py:6"], printed


@pytest.mark.parametrize(
    ("name", "picture"),
    [("python", "plate.png"), ("sweeps", "sweep.png"), ("inference", None)],
)
def test_the_manual_s_code_runs(python, tmp_path, name, picture):
    page = (Path(__file__).parents[3] / f"docs/{name}.md").read_text()
    script = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    quiet = "import logging; logging.disable()\n"
    python(quiet + script, MPLBACKEND="agg", CUDA_VISIBLE_DEVICES="")
    assert script
    assert not picture or (tmp_path / picture).read_bytes().startswith(b"\x89PNG")
