"""Every interface says which labels are held back and why, and leads to their examples."""

import csv
import re
import shlex

from tests.examples import stream
from tests.service import command

TEXTS, LABELS = stream(4001, labels=2, signal=0.35, leak=0.2)


def slipped_sheet(folder):
    """Its label column has slipped by a row."""
    with (path := folder / "slipped.csv").open("w", newline="") as file:
        rows = [(f"T-{row}", TEXTS[row], LABELS[row + 1]) for row in range(3000, 4000)]
        csv.writer(file).writerows([("id", "text", "label"), *rows])
    return str(path)


def test_commands_give_the_reason_and_the_way_to_the_examples(redis_url, client, worker, tmp_path):
    client.learn_many(TEXTS[:3000], LABELS[:3000])
    client.wait()
    trained = command(redis_url, "train", slipped_sheet(tmp_path)).stdout
    [hold] = client.status().holds
    assert "Learnt 1,000 rows" not in trained and "corrections and repeats" not in trained
    for printed in (trained, command(redis_url, "status").stdout, command(redis_url, "drift").stdout):
        assert f"Hold {hold.number}: {hold.examples:,} labels" in printed and hold.why() in printed
    listing = shlex.split(re.search("To see them: streamclf (.+)", trained)[1])
    assert command(redis_url, *listing, "--json")["total"] == hold.examples > 500
    assert command(redis_url, "drift", "--json")["holds"][0]["explanation"] == hold.why()
    assert all(example.held for example in client.examples(hold=hold.number))
    assert client.examples(hold=hold.number + 1).total == 0


def test_train_counts_held_labels_that_took_the_place_of_others(redis_url, client, worker, tmp_path):
    client.learn_many(TEXTS[:3000], LABELS[:3000])
    for _ in range(3):
        printed = command(redis_url, "train", slipped_sheet(tmp_path), "--force").stdout
        assert f"\n{client.status().held:,} labels are held back" in printed
