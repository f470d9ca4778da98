"""Under `smearflow serve`, the time from a sample's last file to its final verdict, settling included.

python benchmarks/serve.py DATA
"""

import common  # isort: skip

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

FILES, SAMPLES = 200, 3


def cpu_s(process):
    return sum(sum(each.cpu_times()[:2]) for each in [process, *process.children(recursive=True)])


def read_until(process, text, without="arriving"):
    for line in process.stdout:
        if text in line and without not in line:
            return
    raise SystemExit("serve ended")


def main(data):
    images = sorted((data / "barcelona").rglob("*.jpg"))
    with TemporaryDirectory() as scratch:
        inbox = Path(scratch, "inbox")
        inbox.mkdir()
        line = [*common.SMEARFLOW, "serve", f"--store={scratch}/store", f"--watch={inbox}"]
        with psutil.Popen(line, stdout=subprocess.PIPE, text=True) as serve:
            try:
                read_until(serve, "Watching")
                common.header("sample", "seconds from its last file to its verdict", "CPU seconds of the service")
                for number in range(SAMPLES):
                    time.sleep(5)
                    before = cpu_s(serve)
                    (folder := inbox / f"sample{number}").mkdir()
                    for index, image in enumerate(images[number :: len(images) // FILES][:FILES]):
                        shutil.copy(image, folder / f"{index}.jpg")
                    start = time.perf_counter()
                    read_until(serve, f"{folder.name}: ")
                    common.row(number + 1, time.perf_counter() - start, cpu_s(serve) - before)
            finally:
                serve.send_signal(signal.SIGINT)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
