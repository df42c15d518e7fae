import sys
from types import ModuleType

import pytest

from parfocal.worker.references import is_referenced


@pytest.mark.parametrize(("name", "expected"), [("model", True), ("parfocal.example", False)])
def test_only_globals_of_user_modules_count(tmp_path, monkeypatch, name, expected):
    module = ModuleType(name)
    module.__file__, module.paths = "example.py", {"best": [tmp_path / "best.ckpt"]}
    monkeypatch.setitem(sys.modules, name, module)
    assert is_referenced(tmp_path, {"example.py"}) is expected
