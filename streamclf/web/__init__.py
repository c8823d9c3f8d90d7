"""The HTTP API, the metrics and the dashboard. All of it reaches the model through `AsyncClient`."""

from streamclf.web.app import create_app
from streamclf.web.server import serve

__all__ = ["create_app", "serve"]
