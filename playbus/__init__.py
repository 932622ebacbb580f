"""Continuous learning for fleets of AI agents. What `__all__` names is public; the modules are not."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from playbus.errors import (
    ConflictError,
    InputError,
    NotAllowedError,
    NotFoundError,
    PlaybusError,
    SettingsError,
    UnavailableError,
)

if TYPE_CHECKING:
    from playbus.client.asynchronous import AsyncClient, connect_async
    from playbus.client.client import Client, connect
    from playbus.client.recorder import RunRecorder
    from playbus.client.subscription import Subscription
    from playbus.schemas.playbooks import Snapshot, Strategy

__version__ = "0.2.0"

__all__ = [
    "AsyncClient",
    "Client",
    "ConflictError",
    "InputError",
    "NotAllowedError",
    "NotFoundError",
    "PlaybusError",
    "RunRecorder",
    "SettingsError",
    "Snapshot",
    "Strategy",
    "Subscription",
    "UnavailableError",
    "__version__",
    "connect",
    "connect_async",
]

_HOMES = {
    "AsyncClient": "client.asynchronous",
    "connect_async": "client.asynchronous",
    "Client": "client.client",
    "connect": "client.client",
    "RunRecorder": "client.recorder",
    "Subscription": "client.subscription",
    "Snapshot": "schemas.playbooks",
    "Strategy": "schemas.playbooks",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Loaded on first use, so that a command pays only for what it needs."""
        if name not in _HOMES:
            raise AttributeError(f"module 'playbus' has no attribute {name!r}")
        return getattr(import_module(f"playbus.{_HOMES[name]}"), name)
