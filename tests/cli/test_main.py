import subprocess
import sys
from pathlib import Path

from psychoval.cli.main import run
from psychoval.cli.options import data_files


def test_help_loads_no_heavy_library():
    script = "import sys; from psychoval.cli.main import run; run(['--help']); print(*sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "reproduce" in printed
    assert not {"numpy", "pandas", "pydantic", "rich"} & set(printed.split())


def test_bad_input_gives_a_message_and_no_traceback(capsys, tmp_path):
    assert run(["init", tmp_path / "absent.csv"]) == 1
    assert capsys.readouterr().err.startswith("Error: There is no file")


def test_data_files_by_name(tmp_path):
    (odd := tmp_path / "dose=5.csv").touch()
    assert data_files([str(odd), "adsl=b.xpt"]) == {"main": odd, "adsl": Path("b.xpt")}
