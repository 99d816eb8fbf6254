import base64
import errno
import hashlib
import io
import shutil
import tarfile
import threading
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from jdsr.datasets.cache import DataRuntime
from jdsr.datasets.definition import PrepareSettings
from jdsr.datasets.download import transfer
from jdsr.datasets.fetch import fetch
from jdsr.datasets.prepare import prepare
from jdsr.datasets.selection import Download, Entry, Selection
from jdsr.errors import JdsrError
from jdsr.files.read import read_picture
from jdsr.settings import parse
from tests.datasets.helpers import contents, left_out, prepared, save, scene, selected, write_manifest

CONTENT = scene(0, 300, 400).tobytes()
SHA256 = hashlib.sha256(CONTENT).hexdigest()
DOWNLOADS = Path(".jdsr/data/downloads")
FILE = DOWNLOADS / "set/a.tif"


def get(server, *names, checksum=None, **runtime):
    downloads = [Download(f"set/{name}", f"{server.url}/{name}", len(CONTENT), checksum) for name in names or ["a.tif"]]
    selection = Selection([Entry(d.name, "set", "train", 0, 1.25, download=d) for d in downloads], [])
    return [entry.sha256 for entry in fetch(selection, DataRuntime(**runtime)).entries]


def starts(server):
    return [start for _, start in server.requests]


@pytest.fixture(autouse=True)
def served_file(server):
    (server.folder / "a.tif").write_bytes(CONTENT)


@pytest.fixture
def raise_source(server):
    write_manifest(7, server.url)
    for number in range(7):
        save(server.folder / f"r{number:08x}t.TIF", scene(number, 160, 200))
    return {"r": {"kind": "raise", "manifest": "RAISE.csv", "valid": 1, "test": 1}}


@pytest.mark.parametrize("checksum", [None, f"sha256:{SHA256}", f"md5:{hashlib.md5(CONTENT).hexdigest()}"])
def test_nothing_is_fetched_twice(server, checksum):
    assert get(server, checksum=checksum) == get(server, checksum=checksum) == [SHA256]
    assert FILE.read_bytes() == CONTENT and starts(server) == [0]


def test_files_are_fetched_side_by_side(server):
    (server.folder / "b.tif").write_bytes(CONTENT)
    both = threading.Barrier(2, timeout=20)
    server.on_request = lambda name: both.wait()
    assert get(server, "a.tif", "b.tif", retries=0) == [SHA256] * 2


@pytest.mark.parametrize("fault", ["cut", "stall", "cut no-length"])
def test_a_broken_transfer_resumes_for_as_long_as_it_advances(server, fault):
    server.faults["a.tif"] = [fault] * 2
    assert get(server, retries=0, timeout=0.5) == [SHA256]
    first, second, third = starts(server)
    assert first == 0 < second < third


@pytest.mark.parametrize(
    "faults", [["cut", "no-range"], ["503", "429"], ["no-length"], ["cut no-length", *["no-range no-length"] * 2]]
)
def test_an_odd_server_still_gives_the_right_file(server, faults):
    server.faults["a.tif"] = list(faults)
    assert get(server) == [SHA256]


def test_the_waits_double_and_the_retries_end(server, monkeypatch):
    waits = []
    monkeypatch.setattr(transfer.Transfer, "_sleep", lambda self, seconds: waits.append(seconds))
    server.faults["a.tif"] = ["cut no-range"] * 99
    with pytest.raises(JdsrError, match=r"a\.tif: the connection failed \(tries: 4\); run again to resume"):
        get(server, retries=3)
    assert waits == [0.001, 0.002, 0.004]


@pytest.mark.parametrize(
    ("asked", "wait"),
    [("600", 600), ("Sat, 01 Jan 2000 00:05:00 GMT", 300), ("Fri, 31 Dec 1999 00:00:00 GMT", 0.001), ("soon", 0.001)],
)
def test_a_server_gets_the_wait_that_it_asks_for(server, monkeypatch, capsys, asked, wait):
    waits = []
    monkeypatch.setattr(transfer.Transfer, "_sleep", lambda self, seconds: waits.append(seconds))
    server.faults["a.tif"], server.retry_after = ["429"], asked
    assert get(server) == [SHA256] and waits == [wait]
    assert (f"a.tif: HTTP 429 Too Many Requests; waiting {wait} s" in capsys.readouterr().err) == (wait > 60)


def test_a_wait_of_hours_is_named_and_not_sat_out(server):
    server.faults["a.tif"], server.retry_after = ["503"], "86400"
    with pytest.raises(JdsrError, match=r"asks for a wait of 24\.0 hours; run again then"):
        get(server)


def test_tls_is_tried_again_after_a_cut_but_not_after_a_refusal(server, tmp_path, monkeypatch):
    plain = SimpleNamespace(url=server.url.replace("http:", "https:"))
    with pytest.raises(JdsrError, match="no secure connection"):
        get(plain)
    certificate = server.use_tls(tmp_path)
    with pytest.raises(JdsrError, match="no secure connection; check REQUESTS_CA_BUNDLE"):
        get(server)
    assert server.connections == 2

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    server.cut_handshakes, server.faults["a.tif"] = server.connections + 2, ["cut", "garble"]
    assert get(server) == [SHA256]
    first, second, third = starts(server)
    assert first == 0 < second < third


@pytest.mark.parametrize(("fault", "message"), [("page", "sent a web page"), ("404", "HTTP 404"), ("500", "HTTP 500")])
def test_a_refusal_keeps_the_partial_file_for_the_next_run(server, fault, message):
    server.faults["a.tif"] = ["cut", fault]
    with pytest.raises(JdsrError, match=message):
        get(server, retries=0)
    assert not FILE.exists()
    assert get(server) == [SHA256] and starts(server)[-1] > 0


def test_two_versions_of_a_file_are_never_spliced(server):
    server.faults["a.tif"] = ["cut", "404"]
    with pytest.raises(JdsrError):
        get(server)
    (server.folder / "a.tif").write_bytes(CONTENT[::-1])
    get(server)
    assert FILE.read_bytes() == CONTENT[::-1]


def test_one_missing_file_does_not_stop_the_others_but_a_dead_host_does(server):
    with pytest.raises(JdsrError, match=r"1 of 2 files.*\n.*gone.tif: HTTP 404"):
        get(server, "gone.tif", "a.tif", connections=1)
    assert FILE.read_bytes() == CONTENT
    with pytest.raises(JdsrError, match="could not fetch 8 of 200"):
        get(server, *(f"{number}.tif" for number in range(200)), connections=1)
    assert len(server.requests) < 100


def test_a_wrong_checksum_caches_nothing(server):
    (server.folder / "a.tif").write_bytes(CONTENT[::-1])
    with pytest.raises(JdsrError, match=f"a.tif: its sha256 is .*, but the published one is {SHA256}"):
        get(server, checksum=f"sha256:{SHA256}")
    assert not any(contents(DOWNLOADS).values()) and not Path(".jdsr/data/checksums").exists()


def test_a_file_taken_on_trust_does_not_pass_for_the_published_one(server):
    get(server)
    with pytest.raises(JdsrError, match="the published one is 00"):
        get(server, checksum="md5:00")


def test_a_later_fetch_is_held_to_the_first(server):
    get(server)
    shutil.rmtree(DOWNLOADS)
    (server.folder / "a.tif").write_bytes(CONTENT[::-1])
    with pytest.raises(JdsrError, match="differs from the file that was first fetched"):
        get(server)
    assert not FILE.exists()


def test_too_little_disk_stops_before_the_first_request(server, raise_source, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=200e6))
    with pytest.raises(JdsrError, match=r"needs about 380 MB in .jdsr/data, where 200 MB are free.*low_disk"):
        prepared(raise_source)
    assert not server.requests
    assert len(prepared(raise_source, runtime=DataRuntime(low_disk=True, connections=1)).pictures) == 6


def test_a_disk_that_fills_loses_nothing(server, monkeypatch):
    class FillingFile(io.FileIO):
        def write(self, chunk):
            if self.tell() > 100_000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(chunk)

    real_open = Path.open
    with monkeypatch.context() as patch, pytest.raises(JdsrError, match="the disk is full; free some space"):
        patch.setattr(
            Path,
            "open",
            lambda path, mode="r", *a, **k: FillingFile(path, "a") if mode == "ab" else real_open(path, mode, *a, **k),
        )
        get(server)
    assert get(server) == [SHA256] and starts(server)[-1] > 100_000


def test_a_mirror_or_a_local_copy_gives_the_same_output(server, raise_source):
    write_manifest(7)  # its own host answers nothing
    selection = selected(**raise_source)
    mirrored = fetch(selection, DataRuntime(cache="one", mirror=f"{server.url}/"))
    shutil.copytree(server.folder, "disk/RAISE/TIFF")
    before = contents("disk")
    runtime = DataRuntime(cache="two", local_copies=["disk"], low_disk=True, retries=0)
    assert fetch(selection, runtime) == mirrored
    assert len(prepared(raise_source, runtime=runtime).pictures) == 6
    assert len(server.requests) == 6 and contents("disk") == before
    with pytest.raises(JdsrError, match="local_copies: unmounted is not a folder"):
        fetch(selection, DataRuntime(local_copies=["unmounted"]))


@pytest.mark.parametrize("login", ["me:secret@", "secret@", "me:secret/too@"])
def test_a_login_in_the_mirror_is_refused_and_not_shown(login):
    with pytest.raises(JdsrError, match=r"runtime.data.mirror: holds a login.*\.netrc") as error:
        parse(DataRuntime, {"mirror": f"http://{login}127.0.0.1:9"}, "runtime.data")
    assert "secret" not in str(error.value)


def test_a_mirrors_login_comes_from_netrc(server, monkeypatch):
    Path("netrc").write_text("machine 127.0.0.1 login me password secret")
    monkeypatch.setenv("NETRC", "netrc")
    get(server, mirror=server.url)
    assert server.logins == [f"Basic {base64.b64encode(b'me:secret').decode()}"]


def test_a_damaged_download_or_record_mends_itself(server, raise_source):
    fetched = fetch(selected(**raise_source), DataRuntime())
    Path(".jdsr/data/checksums/RAISE/r00000001t.TIF.json").write_bytes(b"")
    assert fetch(selected(**raise_source), DataRuntime()) == fetched and len(server.requests) == 6
    (DOWNLOADS / "RAISE/r00000000t.TIF").write_bytes(b"II*\0")
    assert len(prepared(raise_source).pictures) == 6 and len(server.requests) == 7


def test_low_disk_holds_one_original_at_a_time_and_changes_no_output(server, raise_source, project, decoded):
    held = []
    server.on_request = lambda name: held.append(len(list(project.rglob("*.TIF"))))
    low = DataRuntime(cache="low", low_disk=True, connections=1)
    prepared(raise_source, "first", low)
    prepared(raise_source, "again", low)
    assert held == [0] * 6 and len(decoded) == 6 and not list(project.rglob("*.TIF"))
    prepared(raise_source, "usual")
    assert contents("first") == contents("usual")
    assert fetch(selected(**raise_source), low) == fetch(selected(**raise_source), DataRuntime())


def test_low_disk_does_not_fetch_an_unreadable_picture_twice(server, raise_source):
    (server.folder / "r00000000t.TIF").write_bytes(b"II*\0 and no more")
    for _ in range(2):
        assert list(left_out(prepared(raise_source, runtime=DataRuntime(low_disk=True), max_left_out=1))) == [
            "r00000000t"
        ]
    assert len(server.requests) == 6


def test_prepare_fetches_what_is_gone_and_holds_it_to_the_fetched_list(server, raise_source):
    fetched = fetch(selected(**raise_source), DataRuntime())
    shutil.rmtree(".jdsr")
    prepare(fetched, PrepareSettings(), DataRuntime(), Path("truth"))
    assert len(server.requests) == 12
    shutil.rmtree(DOWNLOADS)
    prepare(fetched, PrepareSettings(), DataRuntime(), Path("truth"))
    assert len(server.requests) == 12
    shutil.rmtree(".jdsr")
    save(server.folder / "r00000000t.TIF", scene(99))
    with pytest.raises(JdsrError, match=r"r00000000t\.TIF: differs"):
        prepare(fetched, PrepareSettings(), DataRuntime(), Path("truth"))


def write_archive(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def png(seed):
    file = io.BytesIO()
    Image.fromarray(scene(seed)).save(file, "png")
    return file.getvalue()


def published(name, **settings):
    return {"kind": "published", "name": name, "checksum": "first", **settings}


def test_archives_are_fetched_once_for_all_their_sets(server):
    write_archive(server.folder / "DIV2K_valid_HR.zip", {f"DIV2K_valid_HR/080{n}.png": png(n) for n in (3, 1, 2)})
    members = {"Set5/HR/baby.png": png(4), "Set5/HR/._baby.png": b"", "Set5/LR_bicubic/X2/a.png": png(5)}
    members["B100/HR/3096.png"] = png(6)
    write_archive(server.folder / "benchmark.tar", {f"./benchmark/{name}": data for name, data in members.items()})
    runtime = DataRuntime(mirror=server.url)
    sources = {"d": published("DIV2K_valid", count=2, split="train"), "s": published("Set5", count=1, split="valid")}
    first = prepared(sources, "first", runtime)
    assert [(p.id, p.split) for p in first.pictures] == [("0801", "train"), ("0802", "train"), ("baby", "valid")]
    second = prepared(sources | {"b": published("BSD100", count=1)}, "second", runtime)
    assert (second.truth(*second.split("test")) == scene(6)).all()
    assert len(server.requests) == 2
    assert sum(path.suffix in (".png", ".zip", ".tar") for path in contents(DOWNLOADS)) == 5
    with pytest.raises(JdsrError, match="holds 1 pictures in benchmark/Set5/HR, not 5"):
        prepared({"s": published("Set5")}, runtime=runtime)
    with pytest.raises(JdsrError, match="the published one is 4ace41d3"):
        prepared({"s": published("Set5", checksum="published")}, runtime=runtime)


@pytest.mark.parametrize(
    ("name", "file", "inside"),
    [("Set5", "benchmark.tar", "benchmark/Set5/HR"), ("DIV2K_valid", "DIV2K_valid_HR.zip", "DIV2K_valid_HR")],
)
@pytest.mark.parametrize("fault", ["relative", "absolute", "damaged"])
def test_a_bad_archive_leaves_nothing_behind(server, project, name, file, inside, fault):
    outside = {"relative": "../../", "absolute": f"{project}/", "damaged": ""}[fault]
    archive = server.folder / file
    write_archive(archive, {f"{inside}/a.png": png(0), f"{outside}{inside}/b.png": png(1)})
    if fault == "damaged":
        archive.write_bytes(archive.read_bytes()[:30_000])
    with pytest.raises(JdsrError, match=f"{file}: it.* {'damaged' if fault == 'damaged' else 'points outside'}"):
        fetch(selected(s=published(name, count=1)), DataRuntime(mirror=server.url))
    assert not any(contents(project).values())


def test_kodak_meets_its_checksums(server, real_data):
    server.folder = real_data / "test/Kodak24"
    fetched = fetch(selected(k={"kind": "published", "name": "Kodak24"}), DataRuntime(mirror=server.url))
    assert [entry.id for entry in fetched.entries] == [f"kodim{number:02}" for number in range(1, 25)]


def test_the_nef_format_is_developed_as_a_raw(server, real_data):
    write_manifest(1, server.url)
    # LibRaw goes by content, so another maker's raw can stand in.
    (raw,) = (real_data / "raw").glob("*.KDC")
    shutil.copyfile(raw, server.folder / "r00000000t.NEF")
    dataset = prepared({"r": {"kind": "raise", "manifest": "RAISE.csv", "format": "nef", "valid": 0, "test": 0}})
    (picture,) = dataset.split("train")
    assert picture.height == read_picture(raw).pixels.shape[0] // 2 and not picture.grey
