"""The options that say how columns and text are learnt from."""

from pydantic import PositiveInt

from imaging.core.schema import Schema


class ClinicalOptions(Schema):
    """Every option is described in docs/clinical.md."""

    text_encoder: str | None = None
    select_features: PositiveInt | None = None
    oversample: bool = False
