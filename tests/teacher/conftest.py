import pytest

from tests.teacher.chat_server import ChatServer


@pytest.fixture
def chat(monkeypatch):
    monkeypatch.delenv("STREAMCLF_LLM_KEY", raising=False)
    with ChatServer() as server:
        yield server
