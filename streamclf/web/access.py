"""What a caller may do. The token opens everything; a key opens some models, for some purposes."""

from collections.abc import Mapping
from typing import Any

from fastapi import Depends, Request
from msgspec import Struct

from streamclf.messages.operations import OPERATIONS
from streamclf.store.api_keys import PERMISSIONS, ApiKey, Permission
from streamclf.store.keys import Pattern
from streamclf.web.bodies import HttpError

# These decide what a model costs the workers that all models share, and what files those open.
_ADMINISTRATORS_SETTINGS = ("encoder", "capacity", "memory_bytes", "max_features", "max_labels")


class Caller(Struct, frozen=True):
    """The holder of a `key`, or without one the administrator."""

    key: ApiKey | None = None

    @property
    def administrator(self) -> bool:
        return self.key is None

    @property
    def id(self) -> str:
        return self.key.id if self.key else ""

    @property
    def name(self) -> str:
        return self.key.name if self.key else ""

    @property
    def pattern(self) -> str:
        return self.key.pattern if self.key else "*"

    @property
    def can(self) -> list[Permission]:
        return self.key.can if self.key and "admin" not in self.key.can else list(PERMISSIONS)

    def sees(self, model: str) -> bool:
        return Pattern(self.pattern).matches(model)

    def require_model(self, model: str) -> None:
        """The refusal is the same whether or not the model exists."""
        if not self.sees(model):
            raise HttpError(403, "forbidden", f"This key opens only the models {self.pattern}.")

    def require(self, *any_of: Permission) -> None:
        if not set(any_of) & set(self.can):
            raise HttpError(403, "forbidden", f"This needs a key that can {' or '.join(any_of)}.")

    def require_settings(self, changes: object) -> None:
        names = {str(name) for name in changes} if isinstance(changes, Mapping) else set()
        if self.key and (reserved := sorted(names.intersection(_ADMINISTRATORS_SETTINGS))):
            raise HttpError(403, "forbidden", f"Only the server's token can set {' and '.join(reserved)}.")

    def require_items(self, items: list[Any]) -> None:
        """Some operations need more than their route does. Anything but a plain example counts as one of those."""
        for item in items:
            if self.key and isinstance(item, dict):
                op = item.get("op")
                if item.get("search") is not None:
                    self.require("review")
                if op not in (None, "learn") and not _is_everyday(item):
                    self.require("admin")
                    self.require_settings(item.get("settings"))
                if op == "rollback":  # Undoing a rebuild or an import brings back the settings that it replaced.
                    item["keep"] = list(_ADMINISTRATORS_SETTINGS)

    def withhold(self, outcomes: list[dict[str, Any]]) -> None:
        """An explanation's neighbours are remembered examples, which only `review` may read."""
        if "review" not in self.can:
            for outcome in outcomes:
                if "explanation" in outcome:
                    outcome["explanation"]["neighbours"] = []


def _is_everyday(item: dict[str, Any]) -> bool:
    operation = OPERATIONS.get(item["op"]) if isinstance(item["op"], str) else None
    # One that needs an id and has none is rejected anyway, and with a better reason.
    return bool(operation and operation.everyday and ("id" in operation.needs or item.get("id") not in (None, "")))


def caller(request: Request) -> Caller:
    found: Caller = request.scope["caller"]
    return found


def needs(*any_of: Permission, creates: bool = False) -> Any:
    """A dependency for a route under `{model}`. One that writes to the model's streams `creates` it if it is new."""

    async def check(request: Request) -> None:
        who, model = caller(request), request.path_params["model"]
        who.require_model(model)
        who.require(*any_of)
        if creates and who.key:
            await request.app.state.backend.admit(who.key, model)

    return Depends(check)


async def administrator_only(request: Request) -> None:
    if not caller(request).administrator:
        raise HttpError(403, "forbidden", "This needs the server's token, not a key.")
