"""Which columns hold the text, the fields, the label and the rest. Where there is a choice, the user makes it."""

import re
from collections.abc import Callable, Container, Sequence
from functools import cache
from typing import Any, get_args

from streamclf.errors import InputError
from streamclf.files import names
from streamclf.files.cells import FLAGS, as_text, is_flag, is_number, mostly, repeats
from streamclf.files.names import fold_name
from streamclf.files.table import Layout, Table, excerpt, listing
from streamclf.results import Via


class Columns:
    """The meaning of a table's columns, each by its position: first as the user named them, then by usual names,
    and last by their values."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self.table, self.layout = table, layout
        self.sample = cache(self._sampled)
        self._nested_names = cache(table.nested_names)
        self._width = len(table.columns)  # Dotted names add columns beyond it.
        self._taken: list[int] = []
        self.text = self._named(layout.text, "--text")
        self.field_objects: list[int] = []  # Those that hold an object of fields.
        self.fields = self._named_fields()
        self.vector = self._named(layout.vector, "--vector")
        self.label = self._named(layout.label_columns, "--label")
        self.id = self._named([layout.id], "--id")
        self.source = self._named([layout.source_column], "--source-column")
        self.via = self._usual_via() if layout.labelled else []
        if self.via and not layout.source_column:  # The rows are messages, as `export --examples` writes them.
            self.source = self._usual({"source"}, "--source-column") or (self._absent("source") if table.keyed else [])
        self.held = self._usual_held() if self.via else []
        self.machine = self._usual_machine() if layout.labelled else []

        self.id = self.id or self._usual_id()
        self.vector = self.vector if layout.vector else self._usual_vector()
        if table.keyed and not layout.text and not self.fields and not self.field_objects:
            self.field_objects = self._usual_field_objects()
        if not layout.text and not self.fields and not self.field_objects:
            self.fields = self._usual_fields()
        if not layout.text:
            self.text = self._usual_text()
        if layout.needs_label_column:
            self.label = self.label or self._usual_label()
        self.by = self._usual_by() if layout.labelled and not self.machine else []
        self._infer_the_rest()
        if table.keyed:  # The keys of a message may first appear beyond the sample.
            self.id = self.id or self._absent("id")
            if not layout.vector:
                self.vector = self.vector or self._absent("vector")
            if not layout.text and not self.fields:
                self.text, self.field_objects = (
                    self.text or self._absent("text"),
                    self.field_objects or self._absent("fields"),
                )
        if not layout.needs_label_column:
            self.label = []
        if layout.id == "" or not (layout.labelled or layout.id):
            self.id = []

    def __str__(self) -> str:
        fields = [*self.fields.values(), *self.field_objects]
        roles = {"text": self.text, "fields": fields, "vector": self.vector, "label": self.label, "source": self.source}
        return "; ".join(
            f"{role} from {listing([self.name(column) for column in columns], 8)}"
            for role, columns in roles.items()
            if any(any(self.sample(column)) for column in columns)
        )

    def name(self, column: int) -> str:
        name = self.table.columns[column]
        return repr(name) if self.table.header and name else f"column {column + 1}"

    def unused(self) -> list[int]:
        return [column for column in range(self._width) if column not in self._taken]

    def is_one_hot(self) -> bool:
        """Whether each of the label's columns stands for a label, rather than holding one."""
        if len(self.label) < 2 or self._have_one_name(self.label):
            return False
        samples = list(map(self.sample, self.label))
        return all(map(_all_flags, samples)) or any(mostly(is_flag, sample) for sample in samples)

    def _named(self, wanted: Sequence[str | None], flag: str) -> list[int]:
        return [column for name in wanted if name for column in self._find(name, flag)]

    def _named_fields(self) -> dict[str, int]:
        """A field is called what the user called it, so that files whose headers differ in case teach the same one."""
        fields: dict[str, int] = {}
        for wanted in self.layout.field:
            for column in self._find(wanted, "--field"):
                name = self.table.columns[column] or str(column + 1) if wanted.replace("-", "").isdecimal() else wanted
                if self._rows_with_object(self.table.columns[column]):
                    self.field_objects.append(column)
                else:
                    fields[name.removeprefix("fields.")] = column
        return fields

    def _find(self, wanted: str, flag: str) -> list[int]:
        numbers = re.fullmatch(r"([1-9]\d{0,8})(?:-(\d{1,9}))?", wanted)
        is_name = "-" in wanted and wanted in self.table.columns
        if numbers and not is_name and int(numbers[1]) <= (last := int(numbers[2] or numbers[1])) <= self._width:
            found = list(range(int(numbers[1]) - 1, last))
        else:
            found = self._only(self._called(wanted), flag)
        if not found:
            raise self._error(f"has no column {wanted!r}", f"Name one with {flag}")
        if twice := [column for column in found if column in self._taken]:
            raise InputError(f"The column {self.name(twice[0])} is named twice. Give {flag} another.", "bad_file")
        self._taken += found
        return found

    def _called(self, wanted: str) -> list[int]:
        """The columns of exactly that name, else in another spelling, else those whose dotted name ends in it."""
        columns = self.table.columns[: self._width]
        exact = [column for column, name in enumerate(columns) if name == wanted]
        if found := exact or [column for column, name in enumerate(columns) if fold_name(name) == fold_name(wanted)]:
            return found
        if re.sub(r"\.\d{1,9}\b", "", wanted) in self._nested_names():
            return [self.table.add_column(wanted)]
        nested = [name for name in self._nested_names() if f".{name}".lower().endswith(f".{wanted}".lower())]
        return list(map(self.table.add_column, nested))

    def _usual(self, usual: Container[str], flag: str) -> list[int]:
        found = [column for column in self.unused() if fold_name(self.table.columns[column]) in usual]
        named = [self.table.columns[column] for column in found]
        filled = [column for column in found if any(self.sample(column))]
        # Columns of one name hold a list, such as a ticket's comments, and give way to a column that stands alone.
        alone = [column for column in filled if named.count(self.table.columns[column]) == 1]
        found = self._only((alone if flag == "--text" else []) or filled or found[:1], flag)
        self._taken += found
        return found

    def _usual_via(self) -> list[int]:
        """A column of that name that holds anything else, such as a ticket's channel, is left alone."""
        for column in self.unused():
            values = set(self.sample(column)) - {""} if self.table.columns[column] == "via" else set()
            if values and values <= set(get_args(Via)):
                self._taken.append(column)
                return [column]
        return []

    def _usual_machine(self) -> list[int]:
        """Which marks a machine's labels. One of that name that holds anything else, such as a host, is left alone."""
        for column in self.unused():
            if self.table.columns[column] == "machine":
                if not {value.lower() for value in self.sample(column)} <= {"", "true", "false"}:
                    return []
                self._taken.append(column)
                return [column]
        return self._absent("machine") if self.via and self.table.keyed else []

    def _usual_by(self) -> list[int]:
        """Which says who answered, if the label is one that `predict --llm-url` wrote."""
        by = self.label[0] + 2 if len(self.label) == 1 else None
        if by is None or by not in self.unused():
            return []
        if [name.removeprefix("predicted_") for name in self.table.columns[by - 1 : by + 1]] != ["confidence", "by"]:
            return []
        self._taken.append(by)
        self.table.notes.append(
            f"A label counts as a machine's where {self.name(by)} says model or teacher. "
            "Clear that cell in the rows that a person has checked."
        )
        return [by]

    def _usual_held(self) -> list[int]:
        """In which an export marks the examples that the model had not been taught."""
        found = [column for column in self.unused() if self.table.columns[column] == "held"][:1]
        self._taken += found
        return found or (self._absent("held") if self.table.keyed else [])

    def _usual_id(self) -> list[int]:
        """A file can do without ids, so several such columns are no reason to refuse it."""
        found = [column for column in self.unused() if fold_name(self.table.columns[column]) in names.ID]
        self._taken += found
        found = [column for column in found if any(self.sample(column))] or found[:1]
        if len(found) > 1 and self.layout.labelled and self.layout.id is None:
            self.table.notes.append(f"Used no ids, since there are several ({self._choices(found)}). Choose with --id.")
        return found if len(found) == 1 else []

    def _usual_field_objects(self) -> list[int]:
        """Beside a text, an object called `fields` is most likely another program's own."""
        if not (rows := self._rows_with_object("fields")):
            return []
        texts = [key for key in self.table.columns if fold_name(key) in names.TITLE | names.BODY]
        if 2 * sum(any(row.get(key) for key in texts) for row in rows) <= len(rows):
            return self._find("fields", "--field")
        if not self.layout.model_fields:
            self.table.notes.append("Left out the object 'fields'. To read it beside the text, pass --field fields.")
        return []

    def _rows_with_object(self, key: str) -> list[dict[str, Any]]:
        return [row for _, row in self.table.sample if self.table.keyed and isinstance(row.get(key), dict)]

    def _usual_fields(self) -> dict[str, int]:
        """The fields of an e-mail, or those that the model knows."""
        wanted = self.table.fields or [name for name in self.layout.model_fields if name != "text"]
        found = {name: self._called(name) for name in wanted}
        fields = {name: at[0] for name, at in found.items() if len(at) == 1 and at[0] not in self._taken}
        self._taken += fields.values()
        if missing := [repr(name) for name in wanted if name not in fields]:
            self.table.notes.append(f"The model also knows the fields {listing(missing)}, which were not found.")
        return fields

    def _usual_text(self) -> list[int]:
        """A column called `text` stands alone. Otherwise a title and a body are read together."""
        if "text" in self.fields:
            return []
        if text := self._usual({"text"}, "--text"):
            return text + (self._usual({"tokens"}, "--text") if self.table.keyed else [])
        if any(fold_name(name) in names.TITLE | names.BODY for name in self.fields):  # The texts are fields already.
            return []
        return sorted(self._usual(names.TITLE, "--text") + self._usual(names.BODY, "--text"))

    def _usual_label(self) -> list[int]:
        """A column called `label` comes first, unless it may be the model's own guess, written by `predict`."""
        first = {"labels", "tags"} if self.layout.tags else {"label"}
        predicted = "confidence" in self.table.columns
        found = ([] if predicted else self._usual(first, "--label")) or self._usual(names.LABEL, "--label")
        return found or (self._usual({"cats"}, "--label") if self.table.keyed else [])  # As spaCy calls them.

    def _usual_vector(self) -> list[int]:
        """A column of that name that holds words, as a security team's might, is something else."""
        return [column for column in self._usual(names.VECTOR, "--vector") if not self._has_words(column)]

    def _infer_the_rest(self) -> None:
        """Settle what no name has settled, where the values leave one reading."""
        labelled = self.layout.needs_label_column
        unused = [column for column in self.unused() if any(self.sample(column))]
        objects = {name.partition(".")[0] for name in self._nested_names()}
        unused = [column for column in unused if self.table.columns[column] not in objects]
        if self.table.header:
            unused = [column for column in unused if not names.ROW_INDEX.fullmatch(self.table.columns[column])]
        if not self.label:
            self.label = self._one_hot(unused, _all_flags) or self._evident_label(unused)
            self.label = self.label or self._one_hot(unused, _mostly_flags)  # So that the odd cell will be named.
            unused = [column for column in unused if column not in self.label]
        if not self._has_content():
            if len(unused) > 1 and all(map(self._is_numeric, unused)):
                self.vector = unused
            elif len(unused) == 1 and (self.label or not labelled) and self._has_words(unused[0]):
                self.text = unused
            elif labelled and not self.label:
                raise self._error("has no usual names for text and label", "Name them with --text and --label")
            else:
                cure = "Name one or more with --text or --field, or numbers with --vector"
                raise self._error("has no column 'text'", cure)
        if labelled and not self.label:
            raise self._error("has no column 'label'", "Name one, or several of 0 and 1, with --label")
        self._taken += self.label + self.text + self.vector

    def _one_hot(self, unused: list[int], are_flags: Callable[[list[str]], bool]) -> list[int]:
        """The columns of 0 and 1, if each row sets exactly one of them or, for tags, if little else is left."""
        if not (self.layout.needs_label_column and self.table.header):
            return []
        if len(flags := [column for column in unused if are_flags(self.sample(column))]) < 2:
            return []
        rows = zip(*map(self.sample, flags), strict=False)
        exclusive = all(sum(FLAGS.get(value.lower(), False) for value in row) == 1 for row in rows)
        return flags if exclusive or len(unused) - len(flags) == (not self._has_content()) else []

    def _evident_label(self, unused: list[int]) -> list[int]:
        def variety(column: int) -> int:
            return len(set(self.sample(column)))

        def length(column: int) -> int:
            return sum(map(len, self.sample(column)))

        if self._has_content():
            alone = len(unused) == 1 and (not self.table.header or repeats(self.sample(unused[0])))
            return unused if alone else []
        named = [column for column in unused if fold_name(self.table.columns[column]) in names.LABEL]
        words = [column for column in unused if not self._is_numeric(column)]
        if named or (len(unused) > 2 and len(words) == 1 and variety(words[0]) < len(self.table.sample) / 2 + 1):
            return (named or words)[:1]  # Beside numeric points, or in a file that is only to be predicted.
        if len(unused) == 2 and words:
            label, text = sorted(unused, key=length)
            if variety(label) < variety(text) or (self.layout.labelled and 2 * length(label) < length(text)):
                return [label]
        return []

    def _has_content(self) -> bool:
        return bool(self.text or self.vector or self.fields or self.field_objects)

    def _only(self, found: list[int], flag: str) -> list[int]:
        """Tags alone may fill several columns of one name, as Jira writes them."""
        are_tags = flag == "--label" and self._have_one_name(found)
        if len(found) > 1 and not (are_tags and self.layout.tags):
            problem = f"has several columns that could be the {flag[2:]} ({self._choices(found)})"
            flag += ", or pass --method tags to read them all" * are_tags
            raise InputError(f"{self.table.name} {problem}. Choose with {flag}.", "bad_file")
        return found

    def _have_one_name(self, columns: list[int]) -> bool:
        return len({self.table.columns[column] for column in columns}) == 1

    def _choices(self, columns: list[int]) -> str:
        return listing([self._numbered(column, self.table.columns[column]) for column in columns])

    def _absent(self, key: str) -> list[int]:
        return [] if key in self.table.columns else [self.table.add_column(key)]

    def _sampled(self, column: int) -> list[str]:
        rows = [row for row in self.table.sample if self.table.keyed or len(row[1]) > column]
        return [as_text(cell[:8] if isinstance(cell, list) else cell) for cell in self.table.cells(rows, column)]

    def _is_numeric(self, column: int) -> bool:
        """Mostly numbers: an `n/a` among them is then refused on its own line, not taken for a text."""
        values = self.sample(column)
        return 2 * sum(map(is_number, values)) > len(values)

    def _has_words(self, column: int) -> bool:
        """Letters near the start, other than the `e` of an exponent."""
        return mostly(lambda value: any(map(str.isalpha, value[:8].replace("e", ""))), self.sample(column))

    def _numbered(self, column: int, name: str) -> str:
        return f"{column + 1} {excerpt(name)}" if column < self._width else excerpt(name, 100)

    def _error(self, problem: str, cure: str) -> InputError:
        table = self.table
        shown = [*table.columns[: self._width], *self._nested_names()]
        if not table.header:
            shown = [as_text(cell) for cell in table.sample[0][1]]
        columns = listing([self._numbered(column, name) for column, name in enumerate(shown)], 30)
        has = "its columns are" if table.header else "it has no header, and starts"
        return InputError(f"{table.name} {problem} ({has} {columns}). {cure}, by name or number.", "bad_file")


def _all_flags(values: list[str]) -> bool:
    return all(map(is_flag, values))


def _mostly_flags(values: list[str]) -> bool:
    return _all_flags(values) or mostly(is_flag, values)
