"""Processes, servers, the Dask cluster and the inbox watcher."""

import os

# Prefect reads its settings on import. These are patients' images, so no usage data leaves by default.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
# A hospital's proxy must not be handed the traffic to our own servers.
for _name in ("NO_PROXY", "no_proxy"):
    _direct = os.environ.get(_name) or os.environ.get(_name.swapcase(), "")
    os.environ[_name] = _direct if _direct == "*" or "127.0.0.1" in _direct else f"{_direct},127.0.0.1".lstrip(",")
