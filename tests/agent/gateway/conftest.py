import pytest

from heatcast.config.credentials import TOKEN_VARIABLE
from support.home_assistant import TOKEN, MockHomeAssistant


@pytest.fixture
def home(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    server = MockHomeAssistant().start()
    yield server
    server.stop()
