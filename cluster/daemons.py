"""What an engine supplies so that its workers can run on a batch system's nodes."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Host:
    """A node's host, as its workers see it."""

    name: str
    #: The bytes that their job may use there, if they can tell.
    memory: int | None


class Daemons(Protocol):
    """An engine's processes: one beside the driver, which the workers of each node join.

    A node's name is letters and digits, and its workers must carry it.
    """

    #: Where the workers connect to.
    address: str

    def commands(self, node: str) -> list[str]:
        """Return the shell commands that run a node's workers, and end when they do.

        They should begin with `scripts.node_setup`.
        """

    def joined(self) -> set[str]:
        """Return the nodes that have all their workers. This is polled five times a second."""

    def hosts(self) -> dict[str, Host]:
        """Return each joined node's host. Raise `SiteError` if its workers cannot be used."""
