"""A typed client for notebooks and scripts. IDs are `int`, and points are x,y,z in voxels."""

import errno
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import parse_qs, quote, urlsplit

import httpx
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from websockets.sync.client import connect

from pathfinder_app.api import replies, team
from pathfinder_app.api.dashboard import Adoptable, Dashboard
from pathfinder_app.api.replies import Edit, ItemDetail, Trace
from pathfinder_app.api.requests import Click, Scope
from pathfinder_app.api.values import Point
from pathfinder_app.names import (
    Decision,
    Export,
    Purpose,
    Queue,
    Reason,
    Risk,
    Role,
    State,
    Status,
    TraceState,
    Trainable,
)
from pathfinder_engine.core.files import atomic_path, create_work_directory, sync_file

__all__ = ["ApiError", "Client", "Scope"]

RETRY_DELAYS_S = (0.3, 1, 3)
POLL_S = 0.2

Reply = TypeVar("Reply")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class ApiError(Exception):
    """The server's sentence, and its HTTP status: 409 is a conflict."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Client:
    """Give the link that the server printed, or its address with a token or with a name and a password.

    A merge that would be warned of in the page raises an error, unless its risks are `acknowledged`.
    """

    def __init__(self, url: str, token: str = "", *, name: str = "", password: str = "") -> None:
        parts = urlsplit(url)
        self._http = httpx.Client(base_url=parts._replace(query="", fragment="").geturl(), timeout=600)
        token = token or parse_qs(parts.query).get("token", [""])[0]
        self._use(self._post(team.SignIn, "login", name=name, password=password).token if name else token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    # Neurons

    def project(self) -> dict[str, Any]:
        return self._get(dict[str, Any], "api/project")

    def select(self, supervoxel: int, version: str | None = None) -> replies.Selection:
        """Any ID that the project has ever had."""
        return self._get(replies.Selection, f"api/supervoxels/{supervoxel}", version=version)

    def select_at(self, point_xyz: Point, version: str | None = None) -> replies.Selection:
        return self._get(replies.Selection, "api/point", version=version, **_axes(point_xyz))

    def record(self, neuron: int, limit: int = 50) -> replies.NeuronRecord:
        return self._get(replies.NeuronRecord, f"api/neurons/{neuron}", limit=limit)

    def surroundings(self, point_xyz: Point, version: str | None = None) -> replies.Surroundings:
        return self._get(replies.Surroundings, "api/surroundings", version=version, **_axes(point_xyz))

    def path(self, start_xyz: Point, end_xyz: Point) -> replies.Path:
        return self._post(
            replies.Path, "api/previews/path", start=Click(point_xyz=start_xyz), end=Click(point_xyz=end_xyz)
        )

    def notes(self, search: str = "", limit: int = 200) -> list[replies.Note]:
        return self._get(list[replies.Note], "api/notes", search=search, limit=limit)

    def history(self, limit: int = 100, author: str | None = None) -> list[Edit]:
        return self._get(list[Edit], "api/edits", limit=limit, author=author)

    # Queues

    def queue(
        self, queue: Queue | str = Queue.MERGES, scope: Scope | None = None, limit: int = 50
    ) -> replies.QueuePage:
        wanted = (scope or Scope()).model_dump(mode="json", exclude_defaults=True)
        return self._get(replies.QueuePage, f"api/queues/{queue}", limit=limit, **wanted)

    def progress(self) -> replies.Progress:
        return self.queue(limit=0).progress

    def take_next(
        self, queue: Queue | str = Queue.MERGES, scope: Scope | None = None, skipped: Sequence[str] = ()
    ) -> ItemDetail | None:
        """Leases it for two minutes."""
        reply = self._send("POST", f"api/queues/{queue}/next", scope=scope, skipped=skipped)
        return None if reply.content == b"null" else ItemDetail.model_validate_json(reply.content)

    def item(self, key: str, trace_id: int | None = None) -> ItemDetail:
        return self._get(ItemDetail, f"api/items/{quote(key, safe='')}", trace_id=trace_id)

    def release(self) -> None:
        self._send("DELETE", "api/leases")

    # Edits

    def decide(
        self,
        item: replies.Item,
        decision: Decision | str,
        reason: Reason | str | None = None,
        acknowledged: Sequence[Risk | str] = (),
    ) -> Edit:
        """An `ItemDetail` is refused if its neurons have changed since it was fetched."""
        seen = item.revision if isinstance(item, ItemDetail) else None
        answer = {"item": item.key, "trace_id": item.trace_id, "decision": decision, "reason": reason}
        return self._edit("api/edits/decide", seen_revision=seen, acknowledged=acknowledged, **answer)

    def preview_merge(self, a: int, b: int) -> ItemDetail:
        return self._post(ItemDetail, "api/previews/merge", a=str(a), b=str(b))

    def merge(
        self,
        a: int,
        b: int,
        points_xyz: tuple[Point, Point] | None = None,
        acknowledged: Sequence[Risk | str] | None = (),
    ) -> Edit:
        """With `acknowledged=None`, SHAPE does not run; `two-somas` and `rejected` are still refused."""
        return self._edit("api/edits/merge", a=str(a), b=str(b), points_xyz=points_xyz, acknowledged=acknowledged)

    def preview_split(self, first_xyz: Sequence[Point], second_xyz: Sequence[Point]) -> replies.SplitPreview:
        return self._post(replies.SplitPreview, "api/previews/split", seeds=_seeds(first_xyz, second_xyz))

    def proposed_cut(self, flag: str) -> replies.SplitPreview:
        return self._get(replies.SplitPreview, f"api/previews/cut/{quote(flag, safe='')}")

    def split(
        self,
        first_xyz: Sequence[Point],
        second_xyz: Sequence[Point],
        flag: str | None = None,
        seen_revision: int | None = None,
    ) -> Edit:
        return self._edit(
            "api/edits/split", seeds=_seeds(first_xyz, second_xyz), flag=flag, seen_revision=seen_revision
        )

    def note(self, point_xyz: Point, text: str = "", tags: Sequence[str] = ()) -> Edit:
        return self._edit("api/edits/note", point_xyz=point_xyz, text=text, tags=tags)

    def set_status(self, neuron: int, status: Status | str) -> Edit:
        return self._edit("api/edits/status", neuron=str(neuron), status=status)

    def undo(self, edit_id: int | None = None, acknowledged: Sequence[Risk | str] = ()) -> Edit:
        """By default, your latest edit."""
        return self._edit(
            f"api/edits/{edit_id or _id_of(self.progress().last_edit, 'undo')}/undo", acknowledged=acknowledged
        )

    def redo(self, edit_id: int | None = None, acknowledged: Sequence[Risk | str] = ()) -> Edit:
        return self._edit(
            f"api/edits/{edit_id or _id_of(self.progress().last_undone, 'redo')}/redo", acknowledged=acknowledged
        )

    # Traces

    def start_trace(
        self,
        seed: int | None = None,
        point_xyz: Point | None = None,
        one_tip: bool = False,
        training_free: bool = False,
    ) -> Trace:
        options = {"one_tip": one_tip, "training_free": training_free}
        return self._post(Trace, "api/traces", seed=seed and str(seed), point_xyz=point_xyz, **options)

    def trace(self, trace_id: int, wait: bool = False) -> Trace:
        while True:
            trace = self._get(Trace, f"api/traces/{trace_id}")
            if not wait or trace.state not in (TraceState.LOADING, TraceState.RUNNING):
                return trace
            time.sleep(POLL_S)

    def traces(self, limit: int = 10) -> list[replies.TraceSummary]:
        return self._get(list[replies.TraceSummary], "api/traces", limit=limit)

    def evidence(self, link: replies.TraceLink) -> bytes:
        """A PNG."""
        return self._send("GET", f"api/traces/{link.trace_id}/pictures/{link.supervoxels[1]}").content

    def cancel_trace(self, trace_id: int) -> Trace:
        return self._post(Trace, f"api/traces/{trace_id}/cancel")

    def accept_trace(self, trace: Trace) -> Edit:
        keys = [link.key for link in trace.links]
        return self._edit(f"api/traces/{trace.trace_id}/accept", items=keys, seen_revision=trace.revision)

    # The lead's work

    def dashboard(self) -> Dashboard:
        return self._get(Dashboard, "api/dashboard")

    def adoptable(self, least_probability: float = 0, crumbs_only: bool = False) -> Adoptable:
        return self._get(Adoptable, "api/edits/adopt", least_probability=least_probability, crumbs_only=crumbs_only)

    def adopt(self, least_probability: float = 0, crumbs_only: bool = False) -> Edit:
        return self._edit("api/edits/adopt", least_probability=least_probability, crumbs_only=crumbs_only)

    def roll_back(self, author: str, first_edit: int = 0, last_edit: int | None = None) -> Edit:
        return self._edit("api/edits/rollback", author=author, first_edit=first_edit, last_edit=last_edit)

    def draw_checks(self, purpose: Purpose | str, count: int = 50, least_probability: float = 0) -> int:
        draw = {"purpose": purpose, "count": count, "least_probability": least_probability}
        return self._post(dict[str, int], "api/checks", **draw)["checks"]

    def assignments(self) -> list[team.Assignment]:
        return self._get(list[team.Assignment], "api/assignments")

    def assign(self, name: str, scope: Scope) -> team.Assignment:
        return self._post(team.Assignment, "api/assignments", name=name, scope=scope)

    def unassign(self, assignment_id: int) -> None:
        self._send("DELETE", f"api/assignments/{assignment_id}")

    def versions(self) -> list[team.Version]:
        return self._get(list[team.Version], "api/versions")

    def name_version(self, name: str) -> team.Version:
        return self._post(team.Version, "api/versions", name=name)

    def export(
        self, what: Export | str, out: Path | str, state: State | str = State.PROOFREAD, version: str | None = None
    ) -> None:
        """Download a table to `out`, and its provenance to `OUT.provenance.json`. `out` must not exist."""
        suffix = "parquet" if Path(out).suffix.lower() == ".parquet" else "csv"
        query = {"state": str(state)} | ({} if version is None else {"version": version})
        headers = self._download_file(f"api/exports/{what}.{suffix}", Path(out), query)
        if provenance := headers.get("Pathfinder-Provenance"):
            with atomic_path(Path(f"{out}.provenance.json")) as temporary_path:
                temporary_path.write_text(json.dumps(json.loads(provenance), indent=2))

    def jobs(self) -> team.Jobs:
        return self._get(team.Jobs, "api/jobs")

    def precompute(self, models: str | None = None) -> team.Job:
        return self._post(team.Job, "api/jobs/precompute", models=models)

    def train(
        self,
        network: Trainable | str,
        models: str,
        minutes: float = 20,
        volumes: Sequence[str] = (),
        box_xyz: tuple[Point, Point] | None = None,
    ) -> team.Job:
        material = {"volumes": volumes, "box_xyz": box_xyz}
        return self._post(team.Job, "api/jobs/train", network=network, models=models, minutes=minutes, **material)

    def learn(self, minutes: float = 20) -> team.Job:
        """Fine-tune on the proofread neurons and, if that gives better models, precompute with them."""
        return self._post(team.Job, "api/jobs/learn", minutes=minutes)

    def export_job(
        self,
        what: Export | str,
        format: str | None = None,
        state: State | str = State.PROOFREAD,
        version: str | None = None,
    ) -> team.Job:
        """Any export, as a zip file that `jobs` lists when it is done and `download` fetches."""
        return self._post(team.Job, "api/jobs/export", what=what, format=format, state=state, version=version)

    def download(self, name: str, out: Path | str) -> None:
        """Download an export job's zip file to `out`, which must not exist."""
        self._download_file(f"api/jobs/exports/{quote(name, safe='')}", Path(out), {})

    def cancel_job(self, job_id: int) -> team.Job:
        return self._post(team.Job, f"api/jobs/{job_id}/cancel")

    # Accounts

    def me(self) -> team.Account:
        return self._get(team.Account, "api/me")

    def change_password(self, old: str, new: str) -> None:
        self._use(self._post(team.SignIn, "password", old=old, new=new).token)

    def sign_out(self) -> None:
        self._send("POST", "logout")

    def accounts(self) -> list[team.Account]:
        return self._get(list[team.Account], "api/accounts")

    def add_account(self, name: str, password: str, role: Role | str = Role.PROOFREADER) -> team.Account:
        return self._post(team.Account, "api/accounts", name=name, password=password, role=role)

    def change_account(self, name: str, role: Role | str | None = None, password: str | None = None) -> None:
        self._send("PATCH", f"api/accounts/{quote(name, safe='')}", role=role, password=password)

    def remove_account(self, name: str) -> None:
        self._send("DELETE", f"api/accounts/{quote(name, safe='')}")

    def events(self) -> Iterator[dict[str, Any]]:
        """Live events, from the first one asked for until the connection drops."""
        url, token = str(self._http.base_url.join("api/events")), self._http.headers["Authorization"]
        with connect(url.replace("http", "ws", 1), additional_headers={"Authorization": token}) as socket:
            yield from map(json.loads, socket)

    def _use(self, token: str) -> None:
        if not token:
            raise ValueError("Give the server's whole link, a token, or a name and a password.")
        self._http.headers["Authorization"] = f"Bearer {token}"

    def _get(self, kind: type[Reply], path: str, /, **fields: Any) -> Reply:
        return _adapter(kind).validate_json(self._send("GET", path, **fields).content)

    def _post(self, kind: type[Reply], path: str, /, **fields: Any) -> Reply:
        return _adapter(kind).validate_json(self._send("POST", path, **fields).content)

    def _edit(self, path: str, /, **fields: Any) -> Edit:
        """Sent again if the connection drops. The key keeps a repeat from counting twice."""
        fields["idempotency_key"] = uuid.uuid4().hex
        for delay_s in RETRY_DELAYS_S:
            try:
                return self._post(Edit, path, **fields)
            except httpx.TransportError:
                time.sleep(delay_s)
        return self._post(Edit, path, **fields)

    def _send(self, method: str, path: str, /, **fields: Any) -> httpx.Response:
        given = {name: value for name, value in fields.items() if value is not None}
        given = to_jsonable_python(given, fallback=lambda array: array.tolist())
        query, body = (given, None) if method in ("GET", "DELETE") else (None, given)
        reply = self._http.request(method, path, params=query, json=body)
        _raise_for_status(reply)
        return reply

    def _download_file(self, path: str, output_path: Path, query: dict[str, str]) -> httpx.Headers:
        """Stream a response to `output_path`, which appears only when it is complete. Return the headers."""
        _require_absent(output_path)
        with self._http.stream("GET", path, params=query) as response:
            _raise_for_status(response)
            with create_work_directory(output_path.parent) as work_directory:
                with (temporary_path := work_directory / output_path.name).open("wb") as file:
                    file.writelines(response.iter_bytes())
                sync_file(temporary_path)
                _require_absent(output_path)
                temporary_path.replace(output_path)
        return response.headers


def _raise_for_status(response: httpx.Response) -> None:
    if not response.is_success:
        response.read()
        has_detail = response.headers.get("content-type") == "application/json"
        raise ApiError(response.status_code, response.json()["detail"] if has_detail else response.reason_phrase)


def _require_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))


def _axes(point_xyz: Point) -> dict[str, float]:
    return dict(zip("xyz", point_xyz, strict=True))


def _seeds(*colours: Sequence[Point]) -> list[list[Click]]:
    return [[Click(point_xyz=point) for point in points] for points in colours]


def _id_of(edit: Edit | None, verb: str) -> int:
    if edit is None:
        raise LookupError(f"There is nothing to {verb}.")
    return edit.edit_id
