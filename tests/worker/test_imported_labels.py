import pytest

from streamclf import Classifier
from tests.service import ask, command, read


@pytest.mark.parametrize("labels", [[True, False], [1, 0]])
def test_labels_that_are_no_strings_are_served_by_their_spelling(redis_url, raw, worker, client, tmp_path, labels):
    model, (first, second) = Classifier(), map(str, labels)
    model.learn_many(["card declined", "app crashes"], labels)
    model.save(tmp_path / "model")
    command(redis_url, "import", tmp_path / "model")
    client.learn("card expired", first, wait=True)
    answer, _ = client.predict("card", explain=True), ask(raw, ["card"])
    assert (answer.label, list(answer.scores), read(raw, "predictions", 1)[0]["label"]) == (
        first,
        [first, second],
        first,
    )
    assert client.wait().labels == {first: 2, second: 1}
    assert [str(example.label) for example in client.examples()] == [first, second, first]
    assert first in command(redis_url, "status").stdout
