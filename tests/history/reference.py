"""What the operations mean, over lists and dicts, with no learning in it.

`log` has every item that was ever sent. An edit is an item too, and lists in `out` the earlier ones that it takes out.
The model is what the others make of an empty one. An example is known by its `word`, which copies of its text share.
"""

from collections import Counter
from copy import deepcopy

ROUTING = ("min_confidence", "precision", "thresholds", "allowed_labels")


class Model:
    def __init__(self, settings, examples=(), evicted=(), aliases=(), descriptions=()):
        self.settings, self.examples = deepcopy(settings), deepcopy(list(examples))
        self.evicted, self.aliases = set(evicted), dict(aliases)  # The labels of evicted examples; old names.
        self.descriptions = dict(descriptions)

    def find(self, item):
        """By its id or, in place of a handle, by its word and its label."""
        if "handle_of" in item:
            return next(
                (x for x in self.examples if (x["id"], x["word"], x["label"]) == (None, *item["handle_of"])), None
            )
        return next((each for each in self.examples if item["id"] and each["id"] == item["id"]), None)

    def taken_as(self, name):
        """The label that a name leads to, or None if it is refused."""
        label, allowed = self.aliases.get(name, name), self.settings["allowed_labels"]
        return label if not allowed or label in [self.aliases.get(each, each) for each in allowed] else None

    def describe(self, item):
        if label := self.taken_as(item["label"]):
            self.descriptions[label] = item["text"]

    def learn(self, item, old=None):
        if (label := self.taken_as(item["label"])) is None:
            return False
        old = old or self.find(item)
        copy = next((each for each in reversed(self.examples) if each["text"] == item["text"]), None)
        if any(_overrules(item, each) for each in (old, copy)):
            return True
        is_same = bool(old and old["id"] and old["text"] == item["text"])
        if not (
            is_same and old["label"] == label and old["machine"] == bool(item.get("machine"))
        ):  # Or it is a resend.
            correction = bool(old) or item.get("via") == "correction"
            sample = old["sample"] if is_same else not correction
            self.examples = [each for each in self.examples if each is not old]
            self.examples.append(_example(item) | {"label": label, "correction": correction, "sample": sample})
            self.evict()
        return True

    def evict(self):
        """The oldest goes, except from corrections under a quarter, and from a label under half an even share."""
        while len(self.examples) > self.settings["capacity"]:
            sizes = Counter(each["label"] for each in self.examples if not each["correction"])
            may_go = {label for label, size in sizes.items() if 2 * len(sizes) * size > sizes.total()}
            corrections_may_go = 4 * (len(self.examples) - sizes.total()) > len(self.examples)
            oldest = next(x for x in self.examples if (corrections_may_go if x["correction"] else x["label"] in may_go))
            self.examples.remove(oldest)
            self.evicted.add(oldest["label"])

    def move(self, old, new, *, was_there):
        """Renames a label or, if `new` is None, retires it."""
        label = self.aliases.get(old, old)
        if label is None and old == new:
            del self.aliases[old]
        elif label and (
            was_there or label in {*self.evicted, *self.descriptions, *(x["label"] for x in self.examples)}
        ):
            texts = [self.descriptions.pop(each) for each in (new, label) if each in self.descriptions]
            if new and texts:
                self.descriptions[new] = "; ".join(dict.fromkeys(filter(None, texts)))
            self.aliases = {name: new if to == label else to for name, to in self.aliases.items()} | {label: new}
            self.aliases.pop(new, None)
            self.evicted = {new if each == label else each for each in self.evicted} - {None}
            new = new or ("" if self.settings["method"] == "tags" else None)  # There it stays, with no label.
            moved = [each | {"label": new} if each["label"] == label else each for each in self.examples]
            self.examples = [each for each in moved if each["label"] is not None]

    def rebuilt(self, changes):
        new = Model(self.settings | changes, aliases=self.aliases, descriptions=self.descriptions)
        for example in self.examples:
            new.examples.append(example | {"correction": not example["sample"]})
            new.evict()
        return new


class Reference:
    def __init__(self, settings):
        self.log = []
        self.erased = {}  # Words, and where they were erased.
        self.begin(Model(settings))

    def begin(self, model):
        """Go on from another model, as after an import. Its examples become items, so that edits can name them."""
        begun = len(self.log)
        empty = Model(model.settings, (), model.evicted, model.aliases, model.descriptions)
        self.log.append({"op": "begin", "model": empty})
        self.log += [
            each | {"op": "restore", "begun": begun} for each in model.examples if each["word"] not in self.erased
        ]

    def add(self, item):
        """A drop or a rollback comes with its `out`. Forgetting a source finds its own."""
        if item["op"] == "forget" and "source" in item:
            labels = (at for at, each in enumerate(self.log) if each["op"] in ("learn", "relabel", "restore"))
            item = item | {
                "op": "forget source",
                "out": [at for at in labels if self.log[at]["source"] == item["source"]],
            }
        self.log.append(item)

    def words_of(self, owner, items):
        """Those that have had an id or a source. A source that relabels an example takes over its earlier texts."""
        names, words = {owner.get("id")} - {None}, set()
        for item in reversed(items):
            is_from_source = "source" in owner and item.get("source") == owner["source"]
            if item["op"] == "relabel" and is_from_source:
                names.add(_name(item))
            elif "word" in item and (is_from_source or (item["id"] or (item["op"] != "ask" and item["word"])) in names):
                words.add(item["word"])
        return words

    def taken_out(self, *more):
        """Items, and the first edit in force that takes each out. An edit that is taken out is not in force."""
        log, gone = [*self.log, *more], {}
        for at in reversed(range(len(log))):
            if at not in gone:
                gone |= dict.fromkeys(log[at].get("out", ()), at)
        return gone

    def model(self):
        """What others did to an example or a label stays, if they did it before that was taken out."""
        gone, model, examples, labels = self.taken_out(), None, {}, Counter()
        for at, item in enumerate(self.log):
            op, erased_at = item["op"], self.erased.get(item.get("word"))
            if op == "ask" or item.get("begun") in gone:  # An import that is undone leaves nothing.
                continue
            if op == "config":  # No edit takes a setting back.
                model.settings |= item["settings"]
            if until := erased_at or gone.get(at):
                if op in ("learn", "relabel", "restore"):
                    labels[item["label"]] = max(until, labels[item["label"]])
                if "word" in item:
                    examples[_name(item)] = until, None if erased_at else item
                continue
            if op == "begin":
                model, examples, labels = deepcopy(item["model"]), {}, Counter()
            model.evict()
            if op == "restore":
                model.examples.append(_example(item) | {name: item[name] for name in ("label", "correction", "sample")})
            elif op == "learn":
                model.learn(item)
                examples.pop(_name(item), None)
            elif op == "forget":
                model.examples = [each for each in model.examples if each is not model.find(item)]
                examples.pop(_name(item), None)
            elif op == "relabel" and at < examples.get(_name(item), (0,))[0]:
                example = examples[_name(item)][1]
                if example and not _overrules(item, example) and model.learn(example | _correction(item, None)):
                    del examples[_name(item)]
            elif op == "relabel" and (example := model.find(item)):
                model.learn(example | _correction(item, example["source"]), example)
            elif op == "describe":
                model.describe(item)
            elif op in ("rename", "retire"):
                model.move(item["label"], item.get("to"), was_there=at < labels[item["label"]])
                if at < labels[item["label"]]:
                    labels[item.get("to")] = max(labels[item["label"]], labels[item.get("to")])
            elif op == "rebuild" and item["switch"]:
                model = model.rebuilt(item["settings"])
        model.evict()
        return model


def _example(item):
    return {name: item[name] for name in ("word", "text", "id", "source")} | {"machine": bool(item.get("machine"))}


def _overrules(item, example):
    """A machine's label changes nothing where a person's stands."""
    return bool(item.get("machine") and example and not example.get("machine"))


def _correction(relabel, source):
    given = {name: relabel.get(name) for name in ("label", "machine")}
    return given | {"source": relabel["source"] or source, "via": "correction"}


def _name(item):
    return item["handle_of"][0] if "handle_of" in item else item["id"] or item["word"]
