"""Random sequences of every operation, sent to real workers and to the reference. Only public interfaces are used.

For a long run:  python -m tests.history.episodes OPERATIONS [FIRST_SEED]
"""

import random
import string
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgpack

import streamclf
from streamclf.worker.serving.traffic import STRETCH
from tests.history import workers
from tests.history.reference import ROUTING, Model, Reference
from tests.servers import RedisServer, eventually
from tests.service import command, key
from tests.stored import stored_bytes

LABELS, SOURCES, IDS = list("abcde"), ["ana", "bo", "crm", None], [f"T-{number}" for number in range(12)]
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
FUTURE = "9999999999999"
SERVER_OPTIONS = ("--save", "", "--rdbcompression", "no")  # So that dumps can be searched.


class Episode:
    """With a small memory every text is new, since what becomes of a repeated one depends on what was learnt."""

    def __init__(self, server, seed):
        self.chance, self.server = random.Random(seed), server
        self.is_small = seed % 2 == 0
        self.method = self.chance.choice(["blend", "bayes"] if self.is_small else ["blend", "tags"])
        self.team, self.snapshot_every = self.chance.choice([(1, 300), (1, 300), (2, 300), (1, 0.05)])
        self.raw, self.client = server.connect(), streamclf.Client(server.url, timeout=20)
        self.raw.flushall()
        settings = {"method": self.method, "capacity": self.capacity()}
        self.client.configure(**settings)
        self.reference = Reference(settings | dict(zip(ROUTING, (0.0, 0.0, {}, ()), strict=True)))
        self.workers, self.story, self.operations = [], [], 0
        self.remembered = []  # As the service last listed them.
        self.entries = []  # Since the log was trimmed: an entry's id, and where its items start and stop.
        self.snapshots = {}  # By name: where it was taken, and the model then.
        self.trimmed_at, self.refused = 0, []

    def run(self, steps):
        weights = {self.send: 60, self.ask: 8, self.give_feedback: 3, self.configure: 6, self.edit_alone: 12}
        weights |= {self.kill: 4, self.restart: 2, self.trim: 2, self.import_model: 1, self.serve_traffic: 4}
        try:
            self.start()
            for step in self.chance.choices(list(weights), list(weights.values()), k=steps):
                self.story.append(step.__name__)
                before = len(self.reference.log)
                step()
                self.operations += max(1, sum("wire" in item for item in self.reference.log[before:]))
                self.check()
        except BaseException as error:
            error.add_note("\n".join(map(str, self.story)))
            raise
        finally:
            self.stop(kill=True)
            self.client.close()
            self.raw.close()
        return self.operations

    def check(self):
        model, self.remembered = self.reference.model(), list(self.client.examples(limit=1000))
        found = [(x.text, "".join(x.label), x.id, x.source, x.machine) for x in self.remembered]
        expected = [(x["text"], x["label"], x["id"], x["source"], x["machine"]) for x in model.examples]
        missing, extra = [x for x in expected if x not in found], [x for x in found if x not in expected]
        assert not (missing or extra) and len(found) == len(expected), f"examples: lacks {missing}, has {extra}"
        status = self.client.status()
        settings = {name: getattr(status.settings, name) for name in model.settings}
        assert settings == model.settings, f"settings: {settings}, not {model.settings}"
        eventually(lambda: self.client.status().descriptions == model.descriptions, timeout=5)
        stored = self.stored()
        assert not (kept := [word for word in self.reference.erased if word in stored]), f"erased but kept: {kept}"
        requests = repr(self.raw.xrange(key("predict"))).lower()
        asked = {item["word"] for item in self.reference.log if item["op"] == "ask"} - self.reference.erased.keys()
        assert not (lost := [word for word in asked if word not in requests]), f"requests lost: {lost}"

        newest, listed = status.snapshots[-1], {snapshot.name for snapshot in status.snapshots}
        if self.raw.exists(key("train")) and (newest.switch or newest.position.entry) == self.last_entry():
            self.snapshots.setdefault(newest.name, (len(self.reference.log), model))
        self.snapshots = {name: each for name, each in self.snapshots.items() if name in listed}

    def stored(self):
        return b" ".join(stored_bytes(self.raw).values()).lower().decode("latin-1")

    def last_entry(self):
        return self.raw.xinfo_stream(key("train"))["last-generated-id"].decode()

    # Items of the log, as the reference takes them. `wire` is what is sent.

    def capacity(self):
        return self.chance.choice([6, 10, 16] if self.is_small else [500, 1000])

    def content(self, *, may_have_fields):
        word = "".join(self.chance.choices(string.ascii_lowercase, k=14))
        if may_have_fields and self.chance.random() < 0.3:
            return {"word": word, "text": {"body": word, "browser": BROWSER}}
        return {"word": word, "text": word}

    def example(self):
        item = self.content(may_have_fields=not self.is_small) | {"id": self.chance.choice([*IDS, None, None, None])}
        texts = [each.text for each in self.remembered if isinstance(each.text, str)]
        if texts and not self.is_small and self.chance.random() < 0.1:
            word = self.chance.choice(texts).lower()
            item = {"word": word, "text": word.upper(), "id": self.chance.choice(IDS)}
        item |= {"op": "learn", "label": self.chance.choice(LABELS), "source": self.chance.choice(SOURCES)}
        item["machine"] = self.chance.random() < 0.25
        content = {"fields" if isinstance(item["text"], dict) else "text": item["text"]}
        return item | {"wire": content | {name: item[name] for name in ("id", "label", "source", "machine")}}

    def about_an_example(self, **fields):
        item = {"id": self.chance.choice(IDS)} | fields
        example = self.chance.choice([*self.remembered, None])
        if example and not example.id:
            word = example.text["body"] if isinstance(example.text, dict) else example.text
            return item | {"handle_of": (word, "".join(example.label)), "wire": item | {"id": example.handle}}
        item["id"] = example.id if example else item["id"]
        return item | {"wire": item}

    def operation(self):
        chance, label, source = self.chance, self.chance.choice(LABELS), self.chance.choice(SOURCES)
        if chance.random() < 0.6:
            relabel = {"op": "relabel", "label": label, "source": source, "machine": chance.random() < 0.25}
            return self.about_an_example(**chance.choice([relabel, relabel, {"op": "forget"}]))
        rename = {"op": "rename", "label": label, "to": chance.choice(LABELS)}
        item = chance.choice([rename, rename, rename | {"to": label}, {"op": "retire", "label": label}])
        describe = {"op": "describe", "label": label, "text": chance.choice(["", "some words", "other words"])}
        item = chance.choice([item] * 8 + [describe] * 5 + [{"op": "teach_held"}, {"op": "undo_drift"}])
        return item | {"wire": item}

    def edit(self, *, alone):
        chance, kind = self.chance, self.chance.choice(["forget", "erase", "erase", "drop", "drop", "to", "rebuild"])
        snapshots = [name for name, (at, _) in self.snapshots.items() if alone or at >= self.trimmed_at]
        if kind == "drop" and self.entries:
            edits = [at for at, (_, start, _) in enumerate(self.entries) if "out" in self.reference.log[start]]
            if edits and chance.random() < 0.4:  # An undo, as the command line prints it.
                first = last = self.entries[chance.choice(edits[-3:])]
            else:
                first, *rest = self.entries[-chance.randint(1, min(len(self.entries), 12)) :]
                last = chance.choice([first, *rest[:2], (FUTURE, None, None)])
            wire = {"op": "rollback", "drop": f"{first[0]}..{last[0]}"}
            return {"op": "drop", "start": first[1], "stop": last[2], "wire": wire}
        if kind == "to" and snapshots:
            name = chance.choice(snapshots)
            return {"op": "to", "name": name, "wire": {"op": "rollback", "snapshot": name}}
        if kind == "rebuild":
            method = "tags" if self.method == "tags" else chance.choice(["blend", "bayes"])
            settings = chance.choice([{"method": method}, {"capacity": self.capacity()}])
            item = {"op": "rebuild", "settings": settings, "switch": chance.random() < 0.8}
        elif kind == "erase" and chance.random() < 0.7:
            item = {"op": "erase", "id": chance.choice(IDS)}
        else:
            item = {"op": "erase" if kind == "erase" else "forget", "source": chance.choice(SOURCES[:-1])}
        return item | {"wire": item}

    def batch(self):
        makers = {self.example: 12, self.operation: 4, lambda: self.edit(alone=False): 2}
        size = self.chance.choice([1, 2, 4, 8])
        return [make() for make in self.chance.choices(list(makers), list(makers.values()), k=size)]

    # Steps.

    def send(self, items=None, meanwhile=lambda: None):
        items = items or self.batch()
        if self.refused and self.chance.random() < 0.1 and len(items) > 1:
            items.append({"op": "resend", "wire": {"text": self.chance.choice(self.refused), "label": "a"}})
        wire = [{name: x for name, x in item["wire"].items() if x is not None} | {"reply": "me"} for item in items]
        self.story.append(wire)
        self.raw.delete(key("reply:me"))
        entry = self.raw.xadd(key("train"), {"msgpack": msgpack.packb(wire)}).decode()
        meanwhile()
        outcomes = self.outcomes(len(items))
        start = len(self.reference.log)
        for item, outcome in zip(items, outcomes, strict=True):
            assert outcome.get("code") != "internal", f"failed: {outcome}"
            self.tell_reference(item, outcome, is_alone=len(items) == 1)
        self.entries.append((entry, start, len(self.reference.log)))
        self.settle_doubtful_words(start)

    def outcomes(self, count):
        outcomes, last = {}, "0"
        while len(outcomes) < count:
            [(_, [(last, fields)])] = self.raw.xread({key("reply:me"): last}, count=1, block=20_000)
            outcomes |= {outcome["item"]: outcome for outcome in msgpack.unpackb(fields[b"msgpack"])}
        return [outcomes[at] for at in range(count)]

    def tell_reference(self, item, outcome, *, is_alone):
        reference, here, is_done = self.reference, len(self.reference.log), outcome["status"] != "rejected"
        if is_alone and outcome.get("undo"):
            self.snapshots[outcome["undo"]] = here, reference.model()
        if item["op"] == "resend":  # It puts the text in the log again, so `refused` has other spellings.
            assert outcome.get("code") == "erased", f"learnt again: {outcome}"
        elif item["op"] == "drop":
            item = item | {"out": range(item["start"], item["stop"] or here)}
            gone = reference.taken_out(item)
            is_too_early = any(
                x["op"] == "begin" and at not in gone for at, x in enumerate(reference.log) if at >= item["start"]
            )
            assert is_done != is_too_early, f"drop: {outcome}"
            item = item if is_done else {"op": "nothing"}
        elif item["op"] == "to" and not is_done:
            assert item["name"] not in [each.name for each in self.client.status().snapshots], f"rollback: {outcome}"
        elif item["op"] == "to" and (target := self.snapshots[item["name"]])[0] >= self.trimmed_at:
            item = item | {"out": range(target[0], here)}
        elif item["op"] == "to":  # The log no longer leads on from it.
            settings = reference.model().settings | {"method": target[1].settings["method"]}
            examples = [each for each in target[1].examples if each["word"] not in reference.erased]
            (model := Model(settings, examples, target[1].evicted, target[1].aliases, target[1].descriptions)).evict()
            reference.begin(model)
        elif item["op"] == "erase":
            kept = [x for at, x in enumerate(reference.log) if at >= self.trimmed_at or x["op"] == "ask"]
            words = reference.words_of(item, kept) - reference.erased.keys()
            assert is_done or not words, f"erase: {outcome}"
            reference.erased |= dict.fromkeys(words, here)
            self.refused += [" ".join(x["word"]) for x in kept if x.get("word") in words and x["text"] == x["word"]]
        reference.add(item)

    def settle_doubtful_words(self, start):
        """Whose a text was before the log was trimmed is known only as far as some snapshot remembers."""
        reference = self.reference
        for at, item in enumerate(reference.log[start:], start):
            if item["op"] == "erase" and self.trimmed_at:
                stored, listed = self.stored(), {snapshot.name for snapshot in self.client.status().snapshots}
                models = [model for name, (_, model) in self.snapshots.items() if name in listed]
                known = reference.words_of(item, [x | {"op": "restore"} for each in models for x in each.examples])
                words = reference.words_of(item, reference.log[:at]) - reference.erased.keys()
                reference.erased |= {word: at for word in words if word in known or word not in stored}

    def edit_alone(self):
        """It may come from the command line. A request may come right after it, with the id that it erases."""
        item = self.edit(alone=True)
        wire, options = item["wire"], {"drop": "--drop", "snapshot": "--to"}
        if wire["op"] == "rollback" and self.chance.random() < 0.4:
            [name] = wire.keys() & options.keys()
            self.story.append(["command line", wire])
            result = command(self.server.url, "rollback", options[name], wire[name], check=False)
            undo = result.stdout.partition("--to ")[2].split()[:1]
            outcome = {"status": "rejected" if result.exit_code else "switched", "undo": "".join(undo)}
            self.tell_reference(item, outcome | {"output": result.output}, is_alone=True)
        elif wire["op"] == "erase" and "id" in wire:
            later = []
            self.send([item], meanwhile=lambda: later.append(self.request(wire["id"])))
            self.reference.add(later[0])
        else:
            self.send([item])

    def request(self, id):
        time.sleep(0.002)  # An erasure covers the requests of its own millisecond.
        item = self.content(may_have_fields=True) | {"op": "ask", "id": id}
        self.story.append(item)
        return item | {"request": self.client.predict(item["text"], id=id, explain=True).request}

    def ask(self):
        self.reference.add(self.request(self.chance.choice([*IDS, None])))

    def serve_traffic(self):
        """Its summary is an entry of the log, which changes no example."""
        before = self.client.status().counters["summaries"]
        self.client.predict_many(["some ordinary request"] * STRETCH, review=False)
        with suppress(AssertionError):  # A worker that has just written many writes none.
            eventually(lambda: self.client.status().counters["summaries"] > before, timeout=2)

    def give_feedback(self):
        log = self.reference.log
        answered = {item["word"] for item in log if item["op"] == "learn"} | self.reference.erased.keys()
        asked = [x for x in log if x["op"] == "ask" and x["word"] not in answered and x["text"] == x["word"]]
        if asked:
            request, label, source = (self.chance.choice(each) for each in (asked, LABELS, SOURCES))
            time.sleep(0.002)
            self.story.append(
                wire := {"request": request["request"], "label": label, "source": source, "via": "sample"}
            )
            [outcome] = self.client.send("feedback", [wire])
            assert outcome.get("code") != "unknown_request", f"requests lost: {outcome}"
            self.reference.add(request | wire | {"op": "learn", "id": request["id"] or request["request"]})

    def configure(self):
        values = {"capacity": self.capacity(), "precision": self.chance.choice([0.0, 0.9])}
        values |= {"thresholds": self.chance.choice([{}, {"a": 0.8}]), "min_confidence": self.chance.choice([0.0, 0.5])}
        values |= {"allowed_labels": self.chance.choice([(), (), tuple(LABELS[:4])])}
        self.story.append(changes := dict(self.chance.sample(list(values.items()), 2)))
        self.client.configure(**changes)
        present = self.reference.model().settings
        if changes := {name: value for name, value in changes.items() if value != present[name]}:
            self.reference.add({"op": "config", "settings": changes})

    def import_model(self):
        settings = self.reference.model().settings | {"method": self.method, "capacity": self.capacity()}
        kind = {"blend": streamclf.Classifier, "bayes": streamclf.NaiveBayes, "tags": streamclf.Tagger}[self.method]
        real, model = kind(capacity=settings["capacity"]), Model(settings | {"allowed_labels": ()})
        for item in (self.example() for _ in range(5)):
            real.learn(item["text"], item["label"], id=item["id"], source=item["source"], machine=item["machine"])
            model.learn(item)
        with tempfile.TemporaryDirectory() as folder:
            real.save(file := Path(folder, "model"))
            command(self.server.url, "import", file)
        model.settings = settings
        self.reference.begin(model)

    def trim(self):
        """As with MAXLEN. The workers must notice, and save what they have learnt."""
        if not self.entries:
            return
        model, last = self.reference.model(), self.last_entry()
        self.raw.xtrim(key("train"), maxlen=0, approximate=False)
        eventually(lambda: self.client.status().snapshots[-1].position.entry == last)
        self.snapshots = {name: each for name, each in self.snapshots.items() if each[0] < len(self.reference.log)}
        self.snapshots.pop(self.client.status().snapshots[-1].name, None)
        self.trimmed_at, self.entries = len(self.reference.log), []
        self.reference.begin(model)

    def kill(self):
        def meanwhile():
            time.sleep(self.chance.random() * 0.08)
            self.stop(kill=True)
            self.raw.delete(key("lease"))  # In place of waiting for it to lapse.
            self.start()

        self.send([*self.batch(), self.edit(alone=False)], meanwhile)

    def restart(self):
        self.stop(kill=False)
        self.start()

    def start(self):
        self.workers = [workers.start(self.server.url, self.snapshot_every) for _ in range(self.team)]
        self.client.examples(limit=1)

    def stop(self, *, kill):
        for process in self.workers:
            process.kill() if kill else process.terminate()
        for process in self.workers:
            process.join()


if __name__ == "__main__":
    wanted, seed, done = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0, 0
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder, *SERVER_OPTIONS) as server:
        while done < wanted:
            done += Episode(server, seed).run(60)
            print(f"Seed {seed} is clean, and {done:,} operations so far.", flush=True)
            seed += 1
