"""Which Ray to use."""

from pydantic import field_validator

from jdsr.settings import Settings


class ClusterSettings(Settings):
    address: str | None = None  # null starts a private Ray on this machine
    scratch: str | None = None  # a folder on each node's own disk for staged data; null takes the temporary folder

    @field_validator("address")
    @classmethod
    def _check_address(cls, address: str | None) -> str | None:
        if address not in (None, "auto") and ("://" in address or not address.rpartition(":")[2].isdigit()):
            raise ValueError(f"'{address}' will not do; run on a node of the cluster and give auto or HOST:PORT")
        return address
