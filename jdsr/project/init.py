"""A new project: the pipeline with its own copy of the source, so that DVC's dependencies on code stay true."""

import hashlib
import shutil
import subprocess
import tomllib
from pathlib import Path

from jdsr.base.atomic import write_json
from jdsr.base.hashing import hash_value
from jdsr.errors import JdsrError
from jdsr.files.read import find_pictures
from jdsr.project.profiles import use_photos, use_profile

PACKAGE = Path(__file__).resolve().parents[1]
# A manifest lists the files that jdsr gave a project, so that `jdsr upgrade` can tell them from the user's.
# Manifests lie inside jdsr/, each under its own name, so they also add up when a user copies that folder by hand.
MANIFESTS, MANIFEST_FORMAT = Path("jdsr/manifests"), 1
USERS_FILES = (Path("params.yaml"), Path(".dvc/config"))  # only a start: upgrades leave them alone
README = """\
# A jdsr project

Made by `jdsr init`. In the environment that jdsr is installed in, `dvc repro` prepares the data, trains,
evaluates and registers the models, and writes `report/report.html`.

`params.yaml` holds every setting. The stages run the source in `jdsr/` and `stages/`, which is yours to change;
after `pip install -e .` the `jdsr` command runs it too. `jdsr upgrade` brings it up to a newer jdsr.
"""


def create_project(folder: Path, photos: Path | None = None) -> None:
    """Fill a folder, new or not. Nothing in it is overwritten, and a failure leaves none of ours behind."""
    if folder.exists() and not folder.is_dir():
        raise JdsrError(f"{folder}: is a file; give a folder")
    if photos and not find_pictures(photos.expanduser()):
        raise JdsrError(f"{photos}: holds no pictures; give the folder of your photographs")
    files = project_files()
    entries = sorted({folder / name.parts[0] for name in files} | {folder / "README.md"})
    if existing := [entry.name for entry in entries if entry.exists() or entry.is_symlink()]:
        raise JdsrError(f"{folder}: already holds {', '.join(existing)}; nothing is overwritten, so give a new folder")
    try:
        for name, source in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)
        if not is_a_projects_copy():  # which may hold edits, and whose own manifests were just copied
            write_manifest(folder, files)
        (folder / "README.md").write_text(README)
        if photos:
            use_photos(folder / "params.yaml", photos)
        else:
            use_profile(folder / "params.yaml", "quick")
        _start_version_control(folder)
    except BaseException:
        for entry in entries:
            if entry.is_dir():
                shutil.rmtree(entry)
            elif entry.exists():
                entry.unlink()
        raise


def project_files() -> dict[Path, Path]:
    """Each file's place in a project, and where it is now. pyproject.toml lists those outside the package."""
    template = PACKAGE / "template"
    root = template if template.is_dir() else PACKAGE.parent  # a wheel carries what a checkout has at its top
    wheel = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["tool"]["hatch"]["build"]["targets"]["wheel"]
    files = {Path("jdsr", path.relative_to(PACKAGE)): path for path in _files(PACKAGE) if template not in path.parents}
    return files | {path.relative_to(root): path for name in wheel["force-include"] for path in _files(root / name)}


def is_a_projects_copy() -> bool:
    """Whether the running package came from `jdsr init`, and not from a release or a checkout."""
    return any((PACKAGE.parent / MANIFESTS).glob("*-*.json"))


def write_manifest(folder: Path, files: dict[Path, Path]) -> None:
    hashes = {name.as_posix(): fingerprint(files[name]) for name in sorted(files) if name not in USERS_FILES}
    version = version_of(files)
    manifest = {"format": MANIFEST_FORMAT, "version": version, "files": hashes}
    write_json(folder / MANIFESTS / f"{version}-{hash_value(hashes)[:8]}.json", manifest)


def version_of(files: dict[Path, Path]) -> str:
    return tomllib.loads(files[Path("pyproject.toml")].read_text("utf-8"))["project"]["version"]


def fingerprint(path: Path) -> str:
    """Blind to line ends, which git changes on Windows."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for file in path.rglob("*") if file.is_file() and file.parent.name != "__pycache__"]


def _start_version_control(folder: Path) -> None:
    if not shutil.which("git"):
        (folder / ".dvc" / "config.local").write_text("[core]\n    no_scm = true\n")
        return
    # Status 1: a repository holds the folder and does not ignore it, so DVC can use that one.
    if subprocess.run(["git", "check-ignore", "dvc.lock"], cwd=folder, capture_output=True).returncode != 1:
        started = subprocess.run(["git", "init"], cwd=folder, capture_output=True, text=True)
        if started.returncode:
            raise JdsrError(f"{folder}: `git init` failed; mend what git says and run again\n{started.stderr.strip()}")
