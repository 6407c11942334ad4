"""Whom the listener for plain TCP lets in, and for how long."""

import asyncio
import socket

import pytest

from mrbench.engines.network import raw_tcp
from mrbench.engines.network.raw_tcp import TcpChannel

IP = "127.0.0.1"


async def deliver(invitation):
    channel = await TcpChannel.connect(invitation)
    try:
        for size in (0, 3 << 20):
            await channel.send(memoryview(bytes(size)))
            await channel.acknowledgement()
    finally:
        channel.abort()


def test_a_token_works_once():
    async def twice():
        invitation = raw_tcp.listen(IP, [0], 60, 60)
        await deliver(invitation)
        with pytest.raises(ConnectionRefusedError):
            await deliver(invitation)

    asyncio.run(twice())


def test_another_token_gets_no_answer():
    async def stranger():
        own, other = (raw_tcp.listen(IP, [0], 60, 60) for _ in range(2))
        with pytest.raises(ConnectionError):
            await deliver(own._replace(token=other.token))
        await deliver(other)

    asyncio.run(stranger())


def test_the_port_closes_when_nobody_comes():
    async def late():
        invitation = raw_tcp.listen(IP, [0], 0, 60)
        await asyncio.sleep(0.05)
        with pytest.raises(ConnectionRefusedError):
            await deliver(invitation)

    asyncio.run(late())


def test_it_keeps_to_the_ports_that_it_is_given():
    async def listen(ports):
        invitation = raw_tcp.listen(IP, ports, 60, 60)
        if invitation:
            await deliver(invitation)
        return invitation

    with socket.create_server((IP, 0)) as taken:
        with socket.create_server((IP, 0)) as free:
            ports = [taken.getsockname()[1], free.getsockname()[1]]
        assert asyncio.run(listen(ports[:1])) is None
        assert asyncio.run(listen(ports)).port == ports[1]
