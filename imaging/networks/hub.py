"""Files from the Hugging Face hub, downloaded once."""

from collections.abc import Sequence
from pathlib import Path


def download(repository: str, names: Sequence[str], offline: bool = False) -> Path | None:
    """The first of these files that the repository has. The cache is asked first, so a second run stays offline."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    cached = [try_to_load_from_cache(repository, name) for name in names]
    for file in cached:
        if isinstance(file, str):
            return Path(file)
    for name, known_absent in zip(names, cached, strict=True):
        try:
            if known_absent is None and not offline:
                return Path(hf_hub_download(repository, name))
        except LocalEntryNotFoundError:
            raise
        except EntryNotFoundError:
            continue
    return None
