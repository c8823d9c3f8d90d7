import subprocess
import sys

from click.testing import CliRunner

from streamclf.cli import main
from streamclf.cli.terminal import printable, shorten


def test_no_help_loads_numpy():
    script = """
import sys
from streamclf.cli import main
for command in [[], *([name] for name in main.list_commands(None))]:
    main([*command, "--help"], standalone_mode=False)
sys.exit(", ".join({"numpy", "numba"} & set(sys.modules)) or None)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("Usage:") > 12


def test_a_setting_can_come_from_its_variable():
    rows = "text,label\na,x\nb,y\nc,z\n"
    result = CliRunner().invoke(main, ["eval", "-"], rows, {"STREAMCLF_MAX_LABELS": "2"})
    assert "its limit is 2" in result.stderr


def test_text_cannot_steer_the_terminal():
    assert printable("a\x1b[2J\r\n\x9b\u202e\udcff 很好👍") == r"a\x1b[2J\r\n\x9b\u202e\udcff 很好👍"
    assert shorten("很好很好\n很好", 7) == "很好很…"
