"""Asks a NameNode's web server where blocks are, which hdfs-native does not tell."""

import getpass
import json
import os
import urllib.request
from collections.abc import Sequence
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit
from xml.etree import ElementTree

from mrbench.storage.base import Block, short_name, side_by_side

_ADDRESS = "dfs.namenode.http-address"
_USUAL_PORT = 9870
_PATIENCE_S = 30


def blocks(authority: str, paths: Sequence[Path]) -> list[tuple[Block, ...]]:
    """Return each file's blocks from the active NameNode, or raise OSError."""
    failures = []
    for address in addresses(authority, _configuration()):
        try:
            first = _blocks_of(address, paths[0])  # a standby refuses, and need not be asked more
            return [first, *side_by_side(partial(_blocks_of, address), paths[1:])]
        except (OSError, HTTPException, ValueError, KeyError) as error:
            failures.append(f"http://{address} gave {getattr(error, 'reason', error)}")
    raise OSError("; ".join(failures) or f"HADOOP_CONF_DIR has no {_ADDRESS}")


def addresses(authority: str, configuration: dict[str, str]) -> list[str]:
    """Return the web servers of a NameNode, or of all those of a name service."""
    authority = authority or urlsplit(configuration.get("fs.defaultFS", "")).netloc
    host, colon, _ = authority.rpartition(":")
    named = {key: value for key, value in configuration.items() if key.startswith(_ADDRESS)}
    if not colon:
        prefix = f"{_ADDRESS}.{authority}."
        return [value for key, value in named.items() if f"{key}.".startswith(prefix)]
    for address in named.values():
        listening, _, port = address.rpartition(":")
        if short_name(listening) in (short_name(host), "0.0.0.0"):
            return [f"{host}:{port}"]
    return [f"{host}:{named.get(_ADDRESS, '').partition(':')[2] or _USUAL_PORT}"]


def _configuration() -> dict[str, str]:
    home = os.environ.get("HADOOP_HOME")
    folder = os.environ.get("HADOOP_CONF_DIR") or (home and f"{home}/etc/hadoop")
    found = {}
    for name in ("core-site.xml", "hdfs-site.xml") if folder else ():
        file = Path(str(folder), name)
        for each in ElementTree.parse(file).iter("property") if file.exists() else ():
            found[each.findtext("name", "").strip()] = each.findtext("value", "").strip()
    return found


def _blocks_of(address: str, path: Path) -> tuple[Block, ...]:
    user = os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
    query = urlencode({"op": "GET_BLOCK_LOCATIONS", "user.name": user})
    # A centre's proxy is for the internet, and would be told the names of the files.
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"http://{address}/webhdfs/v1{quote(str(path))}?{query}"
    with direct.open(url, timeout=_PATIENCE_S) as reply:
        return tuple(map(_block, json.load(reply)["LocatedBlocks"]["locatedBlocks"]))


def _block(located: dict[str, Any]) -> Block:
    start = located["startOffset"]
    # Erasure-coded blocks have negative numbers, and each of their hosts has only a stripe.
    replicas = located["locations"] if located["block"]["blockId"] >= 0 else []
    hosts = tuple(short_name(each["hostName"]) for each in replicas)
    return Block(start, start + located["block"]["numBytes"], hosts)
