"""One run's TLS key. Whoever can reach a Dask scheduler can run code as its owner."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Security

from mrbench.engines.dask.private.cluster_tls import PRELOAD, RetryingSecurity

KEY, CERTIFICATE = "run.key", "run.crt"


def write_keys(folder: Path) -> Security:
    """Dask's own temporary certificate starts now, so a node with a slow clock would refuse it."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "mrbench")])
    now = datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=365),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    public = certificate.public_bytes(pem)
    for file, content in [(KEY, secret), (CERTIFICATE, public)]:
        (folder / file).touch(mode=0o600)
        (folder / file).write_bytes(content)
    pair = {"key": secret.decode(), "cert": public.decode()}
    ours = {f"tls_{role}_{kind}": pair[kind] for role in ("client", "scheduler") for kind in pair}
    return RetryingSecurity(require_encryption=True, tls_ca_file=pair["cert"], **ours)


def worker_options(folder: str) -> list[str]:
    files = {"ca-file": CERTIFICATE, "cert": CERTIFICATE, "key": KEY}
    return [*(f"--tls-{option}={folder}/{file}" for option, file in files.items()), *PRELOAD]


def remove_keys(folder: Path) -> None:
    """Only what `write_keys` wrote, and then the folder if that was all."""
    for file in (KEY, CERTIFICATE):
        (folder / file).unlink(missing_ok=True)
    with suppress(OSError):
        folder.resolve().rmdir()
    if folder.is_symlink():
        folder.unlink()
