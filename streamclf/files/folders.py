"""A folder that holds, for each label, a folder of texts or of e-mail, an mbox or a Maildir."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from streamclf import mail
from streamclf.errors import InputError
from streamclf.files import mailboxes
from streamclf.files.input_file import InputFile, open_input
from streamclf.files.table import Layout, Row, Table
from streamclf.limits import MAX_TEXT_BYTES

_SYSTEM_FILES = ("__MACOSX", "Thumbs.db", "desktop.ini", "table_of_contents", ".msf")  # Also as the ends of names.
_MAILDIR_PARTS = ("cur", "new")
_SAMPLE_FILES = 50


class _File(NamedTuple):
    path: Path
    folders: tuple[str, ...]  # The way to it from the root. The first is its label.


def read_folder(root: Path, layout: Layout) -> Table:
    """A file is a text, unless most files are e-mail. Then all are read as such, however malformed."""
    files = list(_walk(root, (), set()))
    sample = files[:: 1 + len(files) // _SAMPLE_FILES]
    mail_files = [file for file in sample if _is_mail(file.path)] if layout.format is None else []
    as_mail = layout.format == "mail" or 2 * len(mail_files) >= len(sample) > 0
    if layout.needs_label_column:
        _check_shape(root, files, as_mail)
    done = 0

    def rows() -> Iterator[Row]:
        nonlocal done
        for path, folders in files:
            name = _decoded(path.relative_to(root).as_posix())
            with open_input(str(path), layout.encoding) as file:
                is_mbox = mailboxes.is_mbox(file)
                label = _mailbox_name(folders[0] if folders else path.name * is_mbox)
                for number, values in enumerate(mailboxes.messages(file) if as_mail else _texts(file, layout), 1):
                    place = f"{name}#{number}" if is_mbox else name
                    yield place, [place, _decoded(label), *values]
            done += 1

    columns, fields = ["file", "label", *(mail.FIELDS if as_mail else ["text"])], mail.FIELDS * as_mail
    return Table(str(root), columns, rows(), lambda: done / len(files), "file", fields=fields)


def _texts(file: InputFile, layout: Layout) -> Iterator[list[str | None]]:
    if layout.format is None and mailboxes.is_mail(file):
        for subject, _, body, *_ in mailboxes.messages(file):
            yield ["\n".join(filter(None, [subject, body]))]
    else:
        yield [file.head(MAX_TEXT_BYTES + 1)]  # Enough to be refused, if it is too long.


def _walk(folder: Path, folders: tuple[str, ...], above: set[Path]) -> Iterator[_File]:
    if folder.resolve() in above:  # A link back to a folder that is being read.
        return
    above = above | {folder.resolve()}
    is_maildir = _is_maildir(folder)
    for path in sorted(folder.iterdir()):
        if is_maildir and path.name in _MAILDIR_PARTS:
            yield from _walk(path, folders or ("INBOX",), above)
        elif is_maildir:  # The rest is the server's own, except further mailboxes, such as `.Spam`.
            yield from _walk(path, (*folders, path.name.lstrip(".")), above) if _is_maildir(path) else ()
        elif not path.name.startswith(".") and not path.name.endswith(_SYSTEM_FILES):
            yield from _walk(path, (*folders, path.name), above) if path.is_dir() else [_File(path, folders)]


def _is_maildir(folder: Path) -> bool:
    """It has `cur`, `new` and `tmp`, but copying often drops the empty ones."""
    if not any((folder / part).is_dir() for part in _MAILDIR_PARTS):
        return False
    inside = {path.name for path in folder.iterdir() if path.is_dir() and not path.name.startswith(".")}
    return inside.issuperset(_MAILDIR_PARTS) or inside <= {*_MAILDIR_PARTS, "tmp"}


def _is_mail(path: Path) -> bool:
    with open_input(str(path), "utf-8") as file:
        return mailboxes.is_mail(file)


def _mailbox_name(name: str) -> str:
    return name.removesuffix(".gz").removesuffix(".mbox").removesuffix(".mbx")


def _decoded(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _check_shape(root: Path, files: list[_File], as_mail: bool) -> None:
    if not any(file.folders or (as_mail and _is_mbox(file.path)) for file in files):
        cure = "Put the texts in a folder for each label, or give the label of all with --label-all, or name one file."
        raise InputError(f"{root} is a folder with no folders of files in it. {cure}", "bad_file")
    if {file.folders for file in files} == {("INBOX",)}:
        cure = "Give the label of all with --label-all, or name a folder that has a mailbox for each label."
        raise InputError(f"{root} is one mailbox, which has no labels. {cure}", "bad_file")
    parents: dict[str, str] = {}  # With train/spam and test/spam, the labels are probably not `train` and `test`.
    for outer, inner, *_ in (file.folders for file in files if len(file.folders) > 1):
        if parents.setdefault(inner, outer) != outer:
            both = f"{parents[inner]}/{inner} and {outer}/{inner}"
            cure = "Name the folder that holds one folder for each label."
            raise InputError(f"{root} has both {both}, so either level could be the labels. {cure}", "bad_file")


def _is_mbox(path: Path) -> bool:
    with open_input(str(path), "utf-8") as file:
        return mailboxes.is_mbox(file)
