"""How registered experiments stand in the store, so that `dvc repro` can tell whether to register them again.

MLflow takes seconds to import. So a store on this disk is not asked while its files are those that last answered.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jdsr.base.atomic import write_json
from jdsr.base.hashing import hash_file, hash_value
from jdsr.base.layout import MEMOS, in_workspace
from jdsr.datasets.file_hashes import hash_files, recall
from jdsr.errors import JdsrError
from jdsr.evaluation.scores import SCORES
from jdsr.registry.register import REPORT_TAG
from jdsr.registry.versions import CANDIDATE, START_WEIGHTS, UNFINISHED_TAG, fetch, get_model, package_damage
from jdsr.tracking.store import Store, TrackingRuntime, open_store, unless

LAST_ANSWER, STORE_HASHES = MEMOS / "store.json", MEMOS / "store_hashes.json"


class Standing(NamedTuple):
    candidate: str = ""  # a fingerprint of all that `register` would mend; empty if there is no candidate
    report: str = ""  # the SHA-256 of the page in its run


def standing(store: Store, name: str) -> Standing:
    with suppress(JdsrError):
        model = get_model(store, name)
        version = model.version(CANDIDATE)
        if run := unless("RESOURCE_DOES_NOT_EXIST", store.client.get_run, version.run_id):
            tags, files = dict(run.data.tags), (fetch(store, version.run_id, file) for file in (SCORES, START_WEIGHTS))
            report = tags.pop(REPORT_TAG, "")
            state = [
                *(version.number, version.tags, model.tags.get(UNFINISHED_TAG)),
                *(version.run_id, run.info.lifecycle_stage, run.info.status, tags, run.data.metrics),
                package_damage(store, version.run_id, version.lineage.weights),
                [file and hash_file(file) for file in files],
            ]
            return Standing(hash_value(state), report)
    return Standing()


def standings(runtime: TrackingRuntime, runs: dict[str, str]) -> dict[str, Standing]:
    """Of these experiments, each given with the run that it was registered as."""
    question, last = hash_value([runtime.address, str(in_workspace(".")), runs]), recall(LAST_ANSWER)
    if last.get("question") == question and last["content"] == _content(last["places"]):
        return {name: Standing(*each) for name, each in last["answer"].items()}
    with open_store(runtime, create=False) as store:
        places = _places(store, list(runs.values()))
        content = _content(places)  # first, so that a change made meanwhile is asked about next time
        answer = {name: standing(store, name) for name in runs}
    if places:
        write_json(LAST_ANSWER, {"question": question, "places": places, "content": content, "answer": answer})
    return answer


def _places(store: Store, run_ids: list[str]) -> list[str]:
    """The database and these runs' folders. Nothing, unless they all lie together on this disk."""
    if not store.sqlite:
        return []
    database = store.sqlite.database
    folders = {run_id: database.parent / "artifacts" / run_id / "artifacts" for run_id in run_ids}
    for run_id, folder in folders.items():
        run = unless("RESOURCE_DOES_NOT_EXIST", store.client.get_run, run_id)
        if not run or run.info.artifact_uri != folder.as_uri():
            return []
    return [str(database), f"{database}-wal", *map(str, folders.values())]


def _content(places: list[str]) -> str:
    files = sorted(file for place in map(Path, places) for file in (place, *place.rglob("*")) if file.is_file())
    return hash_value([list(map(str, files)), hash_files(files, memory=str(STORE_HASHES))])
