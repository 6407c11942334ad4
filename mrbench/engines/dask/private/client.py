"""What mrbench needs of a Dask client's event loop."""

import asyncio
import concurrent.futures
from collections.abc import Sequence
from typing import Any, TypeVar, cast

from distributed import Client, Future

T = TypeVar("T")


def start_gathering(
    client: Client, futures: Sequence[Future[T]]
) -> concurrent.futures.Future[list[T]]:
    """Begin to fetch results without waiting. `Client.gather` has no timeout, and may never end."""
    gathering = client.gather(futures, asynchronous=True)
    return asyncio.run_coroutine_threadsafe(gathering, cast(Any, client.loop).asyncio_loop)
