"""One run's TLS key, in a folder that the nodes can read and other users cannot."""

import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from mrbench.files import writing_to

KEY = "run.key"
CERTIFICATE = "run.crt"
_PREFIX = ".keys-"


def new_folder(run_folder: Path, elsewhere: Path | None) -> Path:
    """Make a private folder in the run's, or `elsewhere` with a link there for `remove_all`."""
    parent = elsewhere or run_folder.absolute()
    with writing_to(parent):
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        link = run_folder.absolute() / folder.name
        if not link.exists():
            link.symlink_to(folder)
    return link


def write(folder: Path) -> None:
    """Write a new key and its self-signed certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "mrbench")])
    now = datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),  # a node with a slow clock must accept it
        not_valid_after=now + timedelta(days=365),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    public = certificate.public_bytes(pem)
    for file, content in [(KEY, secret), (CERTIFICATE, public)]:
        (folder / file).touch(mode=0o600)
        (folder / file).write_bytes(content)


def remove(folder: Path) -> None:
    """Remove the key and certificate, and then their folder if it had nothing else."""
    for file in (KEY, CERTIFICATE):
        (folder / file).unlink(missing_ok=True)
    with suppress(OSError):
        folder.resolve().rmdir()
    if folder.is_symlink():
        folder.unlink()


def remove_all(run_folder: Path) -> None:
    """Remove every key of a run, whether or not its driver still lives."""
    for folder in run_folder.glob(f"{_PREFIX}*"):
        remove(folder)
