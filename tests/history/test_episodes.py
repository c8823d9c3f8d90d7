"""Whatever is done to a model, its examples, its settings and its erased texts are those of the reference."""

import pytest

from tests.history.episodes import SERVER_OPTIONS, Episode
from tests.servers import RedisServer


@pytest.mark.parametrize("seed", range(4))
def test_random_operations_give_the_model_of_the_reference(tmp_path, seed):
    with RedisServer(tmp_path, *SERVER_OPTIONS) as server:
        assert Episode(server, seed).run(45) > 45
