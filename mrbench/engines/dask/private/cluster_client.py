"""The client of a scheduler that we started, which does not wait for a dead one to come back."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from distributed import Client, Security
from distributed.comm.core import CommClosedError

_NOTICE_S = 0.2  # a call's own connection may break just before the client's stream does


class OwnClient(Client):
    """A client whose every blocking call raises `lost()` once its scheduler has gone."""

    def __init__(self, address: str, security: Security, lost: Callable[[], Exception]) -> None:
        self._lost = lost
        self._is_lost = False
        super().__init__(address, security=security, set_as_default=False)  # type: ignore[no-untyped-call]

    @property
    def scheduler(self) -> Any:
        if self._is_lost and self._scheduler_calls is None:
            raise self._lost()
        return self._scheduler_calls

    @scheduler.setter
    def scheduler(self, calls: Any) -> None:
        self._scheduler_calls = calls

    def sync(self, *arguments: Any, **options: Any) -> Any:
        result = None
        try:
            if not self._is_lost:
                result = super().sync(*arguments, **options)  # type: ignore[no-untyped-call]
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, CommClosedError):
                time.sleep(_NOTICE_S)
            if not self._is_lost:
                raise
        if self._is_lost:  # some calls answer from a cache instead of failing
            raise self._lost()
        return result

    def close(self, *arguments: Any, **options: Any) -> None:
        super().close(*arguments, **options)  # type: ignore[no-untyped-call]
        if self._is_lost:  # Dask leaves the thread of a client that has closed itself
            self._loop_runner.stop()

    async def _reconnect(self) -> None:
        """Close, which cancels the futures and the calls under way. Dask would try for 30 s."""
        self._is_lost = True
        await self._close()
