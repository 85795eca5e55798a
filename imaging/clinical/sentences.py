"""A frozen, pretrained text encoder. Its tokeniser and its sizes are stored as data, beside its weights."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from imaging.clinical.heads import Tensors
from imaging.clinical.wording import words_of
from imaging.core.errors import InputError, listing
from imaging.core.progress import track

# A stored model picks one of these and gives it numbers. Nothing else of its configuration reaches transformers.
_FAMILIES = {
    "bert": "BertModel",
    "distilbert": "DistilBertModel",
    "mpnet": "MPNetModel",
    "roberta": "RobertaModel",
    "xlm-roberta": "XLMRobertaModel",
}
_NUMBERS = (
    *("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "pad_token_id"),
    *("max_position_embeddings", "type_vocab_size", "layer_norm_eps", "relative_attention_num_buckets"),
    *("dim", "n_layers", "n_heads", "hidden_dim"),
)
_LONGEST, _BATCH = 256, 32
_LOCAL = "local:"
_fetched: dict[str, str] = {}


class SentenceEncoder(nn.Module):
    """Texts to the mean of their tokens' features, at length 1. An empty one takes on another's state dict."""

    def __init__(self, description: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.stored = Tensors()
        self._known: dict[str, NDArray[np.float32]] = {}
        if description:
            self.stored.register_buffer("json", torch.tensor(list(json.dumps(description).encode()), dtype=torch.uint8))
            self._build(description)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A text without words gives zeros. The encoder remembers what it has read, for the other folds."""
        new = sorted({text for text in texts if text not in self._known and words_of(text)}, key=len)
        batches = [new[start : start + _BATCH] for start in range(0, len(new), _BATCH)]
        for batch in track(batches, "Reading text", len(batches)) if len(batches) > 1 else batches:
            self._known |= zip(batch, self._vectors(batch), strict=True)
        nothing = np.zeros(self.width, np.float32)
        return np.array([self._known.get(text, nothing) for text in texts]).reshape(-1, self.width)

    @torch.no_grad()
    def _vectors(self, texts: list[str]) -> NDArray[np.float32]:
        encoded, device = self._tokeniser.encode_batch(texts), self.network.device
        tokens = torch.tensor([one.ids for one in encoded], device=device)
        mask = torch.tensor([one.attention_mask for one in encoded], device=device)
        features = self.network.eval()(input_ids=tokens, attention_mask=mask).last_hidden_state
        return nn.functional.normalize((features * mask[..., None]).sum(1).float()).cpu().numpy()

    def _build(self, description: Mapping[str, Any]) -> None:
        transformers, tokenizers = _libraries()
        family = getattr(transformers, _FAMILIES[description["family"]])
        config = family.config_class(**{name: description[name] + 0 for name in _NUMBERS if name in description})
        self.network: Any = family(config).requires_grad_(False)
        self.network.pooler = None
        self.width: int = config.hidden_size
        self._tokeniser = tokenizers.Tokenizer.from_str(description["tokeniser"])
        self._tokeniser.enable_truncation(min(_LONGEST, config.max_position_embeddings - 2))
        self._tokeniser.enable_padding(pad_id=config.pad_token_id or 0)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        _libraries()
        self._known = {}
        try:
            self._build(json.loads(state[f"{prefix}stored.json"].cpu().numpy().tobytes()))
        except Exception as error:  # the tokeniser raises nothing narrower
            raise RuntimeError(f"the text encoder is damaged: {error!r}") from None
        super()._load_from_state_dict(state, prefix, *rest)


def shareable_name(source: str) -> str:
    """A name for the model's record, without the path of a local folder. `fetch` takes it in this process."""
    name = _LOCAL + Path(source).resolve().name if Path(source).exists() else source
    _fetched[name] = source
    return name


def fetch(name: str) -> SentenceEncoder:
    """From the Hugging Face hub, or from a folder. No code of the model's own is run."""
    return _fetch(_fetched.get(name, name))


@lru_cache(maxsize=1)
def _fetch(source: str) -> SentenceEncoder:
    transformers, _ = _libraries()
    try:
        values, _ = transformers.PretrainedConfig.get_config_dict(source)
        family = values.get("model_type")
        if family not in _FAMILIES or values.get("hidden_act", values.get("activation", "gelu")) != "gelu":
            raise InputError(
                f"text_encoder: '{source}' is not a plain model of the kinds {listing(_FAMILIES)}. Name one."
            )
        tokeniser = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False).backend_tokenizer
        numbers = {name: values[name] for name in _NUMBERS if values.get(name) is not None}
        encoder = SentenceEncoder({"family": family, "tokeniser": tokeniser.to_str(), **numbers})
        trained = type(encoder.network).from_pretrained(source, config=encoder.network.config)
    except (OSError, ValueError) as error:
        raise InputError(
            f"text_encoder: '{source}' cannot be loaded ({str(error).strip().splitlines()[0]}). Check the name and the "
            "network, give a folder, or leave the setting out to learn word embeddings."
        ) from None
    encoder.network.load_state_dict({key: trained.state_dict()[key] for key in encoder.network.state_dict()})
    return encoder


def _libraries() -> tuple[Any, Any]:
    try:
        import tokenizers
        import transformers
    except ImportError:
        raise InputError("A pretrained text encoder needs transformers. Run: pip install transformers") from None
    return transformers, tokenizers
