"""Dask's use of a run's TLS key. Whoever can reach a Dask scheduler can run code as its owner."""

from pathlib import Path

from distributed import Security

from mrbench.cluster.keys import CERTIFICATE, KEY
from mrbench.engines.dask.private.cluster_tls import PRELOAD, RetryingSecurity


def security(key_folder: Path) -> Security:
    """Return the settings of the scheduler and client. They outlive the key's files."""
    key = (key_folder / KEY).read_text()
    certificate = (key_folder / CERTIFICATE).read_text()
    settings = Security(
        require_encryption=True,
        tls_ca_file=certificate,
        tls_client_key=key,
        tls_client_cert=certificate,
        tls_scheduler_key=key,
        tls_scheduler_cert=certificate,
    )
    return RetryingSecurity.copy_of(settings)


def worker_options(key_folder: str) -> list[str]:
    """Return the TLS options of Dask's worker command."""
    files = {"ca-file": CERTIFICATE, "cert": CERTIFICATE, "key": KEY}
    return [*(f"--tls-{option}={key_folder}/{file}" for option, file in files.items()), *PRELOAD]
