"""Signs bundles and orders, in minisign's format."""

import io
import json
import zipfile
from pathlib import Path

import minisign

from momentd_train import files
from momentd_train.bundles import MANIFEST, SIGNATURE, Bundle, Named

CHUNK = 128 << 10


class Signer:
    def __init__(self, key: Path, password_file: Path | None) -> None:
        try:
            self._key = minisign.SecretKey.from_bytes(files.read_text(key).strip().encode())
        except minisign.Error as error:
            raise ValueError(f"{key} is not a minisign secret key: {error}") from None
        if self._key.is_encrypted():
            try:
                # minisign also encrypts a key whose password was left empty.
                self._key.decrypt(files.read_secret(password_file) if password_file else "")
            except minisign.Error as error:
                cause = error if password_file else "it needs --password-file"
                raise ValueError(f"cannot open {key}: {cause}") from None

    def _sign(self, content: bytes) -> bytes:
        # The default comment holds the time, and the same bundle must give the same archive.
        return bytes(self._key.sign(content, trusted_comment="momentd-train")) + b"\n"

    def signature(self, bundle: Bundle) -> bytes:
        return self._sign((bundle.folder / MANIFEST).read_bytes())

    def pack(self, bundle: Bundle) -> bytes:
        contents = {
            name: (bundle.folder / name).read_bytes() for name in [MANIFEST, *bundle.manifest["files"]]
        }
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in sorted({**contents, SIGNATURE: self.signature(bundle)}.items()):
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return packed.getvalue()

    def order(self, device: str, generation: int, bundle: Named, archive: bytes) -> str:
        stored = {"sha256": files.sha256(archive), "bytes": len(archive), "store": device}
        fields = {
            "generation": generation,
            "targets": [device],
            "bundle": bundle.model_dump(),
            "archive": stored,
        }
        order = json.dumps({"format": 1, "slot": "site", **fields})
        return json.dumps({"order": order, "signature": self._sign(order.encode()).decode()})
