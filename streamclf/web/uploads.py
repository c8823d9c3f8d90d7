"""Files from the dashboard, read as `train` and `predict` read them. The body is the file, and none is kept."""

import asyncio
import json
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from starlette.background import BackgroundTask

from streamclf.client import Client, transfer
from streamclf.client.known_rows import KnownRows, settled_status
from streamclf.common import turns
from streamclf.common.limits import MAX_ID_LENGTH
from streamclf.errors import InputError, StreamclfError
from streamclf.files import Columns, Layout, Table, open_table, read_examples, writers
from streamclf.files.descriptions import read_descriptions
from streamclf.files.input_file import open_input, unpacked_name
from streamclf.files.table import Batch
from streamclf.web import preview
from streamclf.web.access import needs
from streamclf.web.backend import Backend
from streamclf.web.bodies import HttpError, reply
from streamclf.web.preview import Role

T = TypeVar("T")

MAX_FILE_BYTES = 1 << 30

_MOST_THREADS = 256  # For all callers. Each has only a few.
_TOO_LARGE = f"An upload may have {MAX_FILE_BYTES:,} bytes, also when it is unpacked. Use the command line."


class Upload:
    """A file in a folder of its own, and how to read it. Without `roles`, those of its columns are inferred."""

    def __init__(self, name: str, layout: str, roles: str | None) -> None:
        if Path(name).name != name or name in ("", "..") or "\0" in name or len(name.encode()) > 200:
            raise InputError("Give the file a name of at most 200 bytes, with no folder.", "bad_file")
        try:
            self.layout = msgspec.json.decode(layout, type=Layout, strict=False)
            self.roles = msgspec.json.decode(roles or "null", type=dict[str, Role] | None)
        except msgspec.DecodeError as error:
            raise InputError(f"{str(error).replace('$.', '')}.", "bad_parameter") from None
        if self.roles is not None:
            self.layout = preview.with_roles(self.layout, self.roles)
        self.path = Path(tempfile.mkdtemp(prefix="streamclf-"), name)

    async def receive(self, request: Request) -> None:
        if int(request.headers.get("content-length", 0)) > MAX_FILE_BYTES:
            raise HttpError(413, "too_large", _TOO_LARGE)
        with self.path.open("wb") as file:
            async for chunk in request.stream():
                if file.tell() + len(chunk) > MAX_FILE_BYTES:
                    raise HttpError(413, "too_large", _TOO_LARGE)
                file.write(chunk)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with open_input(str(self.path), self.layout.encoding) as file:
                if file.unpacks_past(MAX_FILE_BYTES):
                    raise InputError(_TOO_LARGE, "too_large")
            yield
        except InputError as error:
            raise InputError(self.unlocated(str(error)), error.code) from None

    @contextmanager
    def table(self) -> Iterator[Table]:
        with self._reading(), open_table(str(self.path), self.layout) as table:
            table.rows = _giving_way(table.rows)
            yield table

    def descriptions(self) -> list[dict[str, str]]:
        """As the messages that `describe` takes."""
        with self._reading():
            found = read_descriptions(str(self.path), self.layout.encoding)
        return [{"label": label, "text": text} for label, text in found.items()]

    def unlocated(self, message: str) -> str:
        """The message, without the folder that the file is in on this server."""
        return message.replace(str(self.path.with_name("_"))[:-1], "")

    def notes(self, table: Table) -> list[str]:
        return list(map(self.unlocated, dict.fromkeys(table.notes)))

    def delete(self) -> None:
        shutil.rmtree(self.path.parent)


def routes(backend: Backend) -> APIRouter:
    router = APIRouter(prefix="/v1/models/{model}/files")
    threads = ThreadPoolExecutor(_MOST_THREADS, "upload")

    async def receive(model: str, request: Request) -> Upload:
        given = request.query_params
        upload = Upload(given.get("name", ""), given.get("layout", "{}"), given.get("roles"))
        try:
            upload.layout = transfer.layout_for(upload.layout, await backend.status(model))
            await upload.receive(request)
        except BaseException:
            upload.delete()
            raise
        return upload

    async def start(
        model: str, request: Request, work: Callable[[Client, Upload], T], stopping: threading.Event
    ) -> "asyncio.Future[T]":
        def run(upload: Upload) -> T:
            try:
                with turns.turn(model, stopping), Client(backend.url, model) as client:
                    return work(client, upload)
            except turns.Stopped:
                raise HttpError(400, "disconnected", "The connection closed before the file was read.") from None
            finally:
                upload.delete()

        await (share := request.scope["share"]).uploads.acquire()
        try:
            done = asyncio.wrap_future(threads.submit(run, await receive(model, request)))
        except BaseException:
            share.uploads.release()
            raise
        done.add_done_callback(lambda _: share.uploads.release())
        return asyncio.shield(done)

    async def while_wanted(model: str, request: Request, work: Callable[[Client, Upload], T]) -> T:
        """The result of work that changes nothing. It stops if the caller leaves."""
        done = await start(model, request, work, stopping := threading.Event())
        leaving = asyncio.ensure_future(request.receive())  # After the body, nothing else comes.
        leaving.add_done_callback(lambda _: stopping.set())
        try:
            return await done
        finally:
            leaving.cancel()

    @router.post("/check", dependencies=[needs("learn", "predict")])
    async def check(model: str, request: Request, either_purpose: bool = False) -> Response:
        return reply(await while_wanted(model, request, partial(_check, either_purpose)))

    @router.post("/learn", dependencies=[needs("learn", creates=True)])
    async def learn(
        model: str, request: Request, source: Annotated[str, Query(max_length=MAX_ID_LENGTH)], machine: bool = False
    ) -> Response:
        teaching = _Teaching(source, machine)
        # It is never stopped, so that closing a page never teaches half a file.
        done = await start(model, request, teaching.run, threading.Event())
        return StreamingResponse(teaching.lines(done), media_type="application/x-ndjson")

    @router.post("/descriptions", dependencies=[needs("admin")])
    async def descriptions(model: str, request: Request) -> Response:
        return reply(await while_wanted(model, request, lambda _, upload: upload.descriptions()))

    @router.post("/predict", dependencies=[needs("predict", creates=True)])
    async def predict(model: str, request: Request) -> Response:
        folder = tempfile.TemporaryDirectory(prefix="streamclf-")  # On an error, it goes with this reference.
        summary = await while_wanted(model, request, partial(_label, Path(folder.name)))
        headers = {"Streamclf-Summary": json.dumps(summary), "Content-Disposition": "attachment"}
        path, cleanup = Path(folder.name, summary["name"]), BackgroundTask(folder.cleanup)
        return FileResponse(path, headers=headers, media_type="application/octet-stream", background=cleanup)

    return router


def _giving_way(rows: Iterator[T]) -> Iterator[T]:
    for row in rows:
        turns.give_way()
        yield row


def _check(either_purpose: bool, client: Client, upload: Upload) -> dict[str, Any]:
    """If its columns were `guessed`, the later steps must be given their roles."""
    given, status = upload.layout, settled_status(client)
    if upload.roles is None:
        with upload.table() as table:
            upload.layout = preview.likely_layout(table, given, status, either_purpose=either_purpose)
    with upload.table() as table:
        found = preview.check(client, status, table, upload.layout, upload.roles or {})
    if "problem" in found:
        found["problem"] = upload.unlocated(found["problem"])
    return found | {"notes": upload.notes(table), "guessed": upload.layout != given}


class _Teaching:
    """Teaches a file in one thread, while another tells how far it has come."""

    def __init__(self, source: str, machine: bool) -> None:
        self._source, self._machine, self._outcomes, self._share = source, machine, Counter[str](), 0.0

    def run(self, client: Client, upload: Upload) -> int:
        """Returns how many entries of the log a worker must have applied to have all of the file."""
        with upload.table() as table, read_examples(table, upload.layout) as examples:
            transfer.check_fit(examples, status := settled_status(client))
            known = KnownRows(client, status)

            def prepare(batch: Batch) -> Batch:
                batch = known.without(batch, machine=self._machine)
                return batch._replace(sources=[self._source] * len(batch.sources))  # Undo finds the rows by this.

            options: dict[str, Any] = {
                "shuffle": examples.grouped,
                "wait": bool(status.workers),
                "machine": self._machine,
            }
            transfer.teach(client, examples, self._outcomes, prepare=prepare, advance=self._advance, **options)
        return client.status().appended

    def _advance(self, share: float) -> None:
        self._share = share

    async def lines(self, done: "asyncio.Future[int]") -> AsyncIterator[str]:
        """The share that has been sent, now and then; and last the count of each outcome, with any `problem`."""
        while not done.done():
            yield json.dumps({"share": self._share}) + "\n"
            await asyncio.wait([done], timeout=0.3)
        try:
            end: dict[str, Any] = {"appended": done.result()}
        except StreamclfError as error:
            end = {"problem": str(error)}
        yield json.dumps({**self._outcomes, **end}) + "\n"


def _label(folder: Path, client: Client, upload: Upload) -> dict[str, Any]:
    """Write the rows with their answers into the folder, in the file's own format if that can be written."""
    outcomes, path = Counter[str](), Path(unpacked_name(upload.path.name))
    with upload.table() as table:
        own = path.suffix.lower() in writers.SUFFIXES and path.suffix.lower() != ".txt"
        name = f"{path.stem}-labelled{path.suffix if own else '.xlsx' if table.from_spreadsheet else '.csv'}"
        writers.write_file(table, transfer.answer(client, Columns(table, upload.layout), outcomes), folder / name)
    return {"name": name, "rows": outcomes.total(), "labelled": outcomes["labelled"], "notes": upload.notes(table)}
