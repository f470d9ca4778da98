import importlib.util

import numba

SOURCE = """
from smearflow.features.compiling import compiled

@compiled()
def double(value):
    return 2 * value
"""


def test_a_loop_compiles_where_no_cache_can_be_written(tmp_path, monkeypatch):
    # Permissions do not stop root, so a file stands where each cache folder would be.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "loops.py").write_text(SOURCE)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    spec = importlib.util.spec_from_file_location("loops", tmp_path / "loops.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert module.double(21) == 42
