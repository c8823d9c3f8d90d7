"""A folder that holds, for each label, a folder of texts or of e-mail, an mbox or a Maildir."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from streamclf.common.limits import MAX_TEXT_BYTES
from streamclf.errors import InputError
from streamclf.files.input_file import InputFile, open_input, unpacked_name
from streamclf.files.mailboxes import COLUMNS, MailReader, is_mail, is_mbox
from streamclf.files.table import Layout, Row, Table, listing
from streamclf.mail import FIELDS

_SYSTEM_FILES = ("__MACOSX", "Thumbs.db", "desktop.ini", "table_of_contents", ".msf")  # Also as the ends of names.
_MAILDIR_PARTS = ("cur", "new")
_MAILDIR_DELETED = re.compile(r"[:;!]2,[A-S]*T")  # A flag in the message's name. Windows allows no colon there.
_SUBFOLDERS = ".sbd"  # Thunderbird keeps the mailboxes below `Inbox` in `Inbox.sbd`.
_SAMPLE_FILES = 50


class _File(NamedTuple):
    path: Path
    folders: tuple[str, ...] = ()  # The way to it, from the folder that is its label.
    parents: tuple[str, ...] = ()  # The mailboxes that its label stands below.


def read_folder(root: Path, layout: Layout) -> Table:
    """A file is a text, unless most files are e-mail. Then all are read as such, however malformed."""
    files, notes = list(_walk(_File(root), set())), list[str]()
    if layout.format in (None, "mail"):
        files = _mailboxes_as_labels(files, notes)
    sample = _sample(files) if layout.format is None else []
    as_mail = layout.format == "mail" or 2 * sum(_test(is_mail, file) for file in sample) >= len(sample) > 0
    if layout.needs_label_column:
        _check_shape(root, files)
    labels, reader, done = _labels(files), MailReader(), 0

    def rows() -> Iterator[Row]:
        nonlocal done
        for path, folders, parents in files:
            done += 1
            name, label = _decoded(path.relative_to(root).as_posix()), labels.get(parents + folders[:1], "")
            if as_mail and _MAILDIR_DELETED.search(path.name):
                reader.deleted += 1
                continue
            with open_input(str(path), layout.encoding) as file:
                many = is_mbox(file)
                for number, values in reader.read(file) if as_mail else _texts(file, reader, layout):
                    place = f"{name}#{number}" if many else name
                    yield place, [place, label, *values]
        notes.extend(reader.notes())

    columns, fields = ["file", "label", *(COLUMNS if as_mail else ["text"])], FIELDS * as_mail
    return Table(str(root), columns, rows(), lambda: done / len(files), "file", fields=fields, notes=notes)


def _texts(file: InputFile, reader: MailReader, layout: Layout) -> Iterator[tuple[int, list[str | None]]]:
    if layout.format is None and is_mail(file):
        for number, (subject, _, body, *_) in reader.read(file):
            yield number, ["\n".join(filter(None, [subject, body]))]
    else:
        yield 1, [file.head(MAX_TEXT_BYTES + 1)]  # Enough to be refused, if it is too long.


def _walk(at: _File, above: set[Path]) -> Iterator[_File]:
    folder, folders, parents = at
    if folder.resolve() in above:  # A link back to a folder that is being read.
        return
    above = above | {folder.resolve()}
    is_maildir = _is_maildir(folder)
    for path in sorted(folder.iterdir()):
        if is_maildir and path.name in _MAILDIR_PARTS:
            yield from _walk(_File(path, folders or ("INBOX",), parents), above)
        elif is_maildir:  # The rest is the server's own, except further mailboxes, such as `.Spam`.
            if _is_maildir(path):
                yield from _walk(_File(path, (*folders, _imap_decoded(path.name.lstrip("."))), parents), above)
        elif path.name.startswith(".") or path.name.endswith(_SYSTEM_FILES):
            continue
        elif not path.is_dir():
            yield _File(path, folders, parents)
        elif path.suffix == _SUBFOLDERS and not folders:
            yield from _walk(_File(path, (), (*parents, path.stem)), above)
        else:
            yield from _walk(_File(path, (*folders, path.name), parents), above)


def _is_maildir(folder: Path) -> bool:
    """It has `cur`, `new` and `tmp`, but copying often drops the empty ones."""
    if not any((folder / part).is_dir() for part in _MAILDIR_PARTS):
        return False
    inside = {path.name for path in folder.iterdir() if path.is_dir() and not path.name.startswith(".")}
    return inside.issuperset(_MAILDIR_PARTS) or inside <= {*_MAILDIR_PARTS, "tmp"}


def _mailboxes_as_labels(files: list[_File], notes: list[str]) -> list[_File]:
    """An mbox in no folder is its own label. What lies beside it and is not e-mail belongs to the mail program."""
    if not any(_test(is_mbox, file) for file in _sample([file for file in files if not file.folders])):
        return files
    kept, others = [], []
    for file in files:
        if not file.folders and _test(is_mbox, file):
            kept.append(file._replace(folders=(file.path.name,)))
        elif file.folders or _test(is_mail, file):
            kept.append(file)
        else:
            others.append(_decoded(file.path.name))
    if others:
        notes.append(f"Left out the files that hold no e-mail: {listing(others)}.")
    return kept


def _labels(files: list[_File]) -> dict[tuple[str, ...], str]:
    """A mailbox goes by its own name. Where several have it, their parents tell them apart."""
    ways = {file.parents + file.folders[:1] for file in files if file.folders}
    names = {way: unpacked_name(way[-1]).removesuffix(".mbox").removesuffix(".mbx") for way in ways}
    uses = Counter(names.values())
    return {way: _decoded("/".join([*way[:-1], name]) if uses[name] > 1 else name) for way, name in names.items()}


def _sample(files: list[_File]) -> list[_File]:
    return files[:: 1 + len(files) // _SAMPLE_FILES]


def _test(test: Callable[[InputFile], bool], file: _File) -> bool:
    with open_input(str(file.path), "utf-8") as opened:
        return test(opened)


def _decoded(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _imap_decoded(name: str) -> str:
    """IMAP writes a mailbox's name in UTF-7, with `&` for `+` and `,` for `/`."""
    with suppress(UnicodeError):
        return re.sub(
            r"&([\w+,]*)-",
            lambda run: f"+{run[1].replace(',', '/')}-".encode().decode("utf-7") if run[1] else "&",
            name,
        )
    return name


def _check_shape(root: Path, files: list[_File]) -> None:
    if not any(file.folders for file in files):
        cure = "Put the texts in a folder for each label, or give the label of all with --label-all, or name one file."
        raise InputError(f"{root} is a folder with no folders of files in it. {cure}", "bad_file")
    if {file.folders for file in files} == {("INBOX",)}:
        cure = "Give the label of all with --label-all, or name a folder that has a mailbox for each label."
        raise InputError(f"{root} is one mailbox, which has no labels. {cure}", "bad_file")
    outers: dict[str, str] = {}  # With train/spam and test/spam, the labels are probably not `train` and `test`.
    for outer, inner, *_ in (file.folders for file in files if len(file.folders) > 1):
        if outers.setdefault(inner, outer) != outer:
            both = f"{outers[inner]}/{inner} and {outer}/{inner}"
            cure = "Name the folder that holds one folder for each label."
            raise InputError(f"{root} has both {both}, so either level could be the labels. {cure}", "bad_file")
