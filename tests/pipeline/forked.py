"""Running stages on a project's own copy of the code, without importing torch anew each time. It imports no jdsr."""

import io
import multiprocessing
import os
import sys
from contextlib import redirect_stderr, redirect_stdout


def run_forked(folder, datasets, experiments):
    """What the data stages and then `jdsr train` print."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo", "scipy.ndimage", "scipy.sparse", "pydantic", "tifffile"])
    with context.Pool(1) as pool:
        return pool.apply(_run, (folder, datasets, experiments))


def _run(folder, datasets, experiments):
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # an edit within the second, and of the same length, would go unseen
    import stages.data
    from jdsr.cli.main import main
    from jdsr.settings import Params

    assert stages.data.__file__.startswith(str(folder)) and sys.modules["jdsr"].__file__.startswith(str(folder))
    with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
        try:
            for name in datasets:
                for stage in ("select", "fetch", "prepare", "mosaic", "patches"):
                    getattr(stages.data, f"run_{stage}")(Params(), name)
            for name in experiments:
                main(["train", name, "--no-tracking"])
        except SystemExit as stop:
            raise RuntimeError(f"{said.getvalue()}\n{stop}") from None
    return said.getvalue()
