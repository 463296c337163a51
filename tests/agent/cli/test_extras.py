import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("package", "command", "module", "extra"),
    [
        ("heatcast", "report", "sqlalchemy", "`operator`"),
        ("heatcast", "report --db postgresql://127.0.0.1:1/x", "psycopg", "`operator`"),
        ("heatcast", "serve", "flask", "`operator`"),
        ("heatcast", "batch .", "joblib", "`operator` or `trainer`"),
        ("heatcast", "demo", "amqtt", "`demo`"),
        ("heatcast_trainer", "--help", "onnx", "`trainer`"),
    ],
)
def test_a_missing_module_names_its_extra(tmp_path, package, command, module, extra):
    script = (
        f"import runpy, sys; sys.modules[{module!r}] = None;"
        f"runpy.run_module({package!r}, run_name='__main__')"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, *command.split()], cwd=tmp_path, capture_output=True
    )
    assert result.returncode == 1
    assert result.stderr.decode() == f"Error: this needs {module}, from heatcast's {extra} extra\n"
