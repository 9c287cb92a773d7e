"""The server's limits for each upload and job."""

from __future__ import annotations

from dataclasses import dataclass

GB = 10**9
MOST_UNFINISHED = 100
USE_THE_COMMAND = "Send fewer cells, or use the scanpy-scmap command, which has no such limit."


@dataclass(frozen=True)
class Limits:
    """Each of these is an option of `scanpy-scmap serve`."""

    workers: int = 2
    upload_gb: float = 2
    unpacked_gb: float = 8
    memory_gb: float = 12
    job_minutes: float = 30
    keep_hours: float = 24

    @property
    def request_bytes(self) -> int:
        """The largest upload, with room for the form around it."""
        return int(self.upload_gb * GB) + 2**14

    @property
    def upload_refusal(self) -> str:
        """The error for an upload that is too large. The page shows it before uploading."""
        return f"This is over the limit of {self.upload_gb:g} GB for an upload. {USE_THE_COMMAND}"
