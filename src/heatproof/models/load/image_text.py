"""A model of images and text, such as SigLIP or CLIP, from the Hugging Face hub or a folder.

Only safetensors are read, and no code from its repository is run.
"""

import hashlib
import timeit
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from heatproof.errors import HeatproofError, UsageError, first_line, some
from heatproof.files import checksum, read_json, stamp
from heatproof.models.load.hugging_face import PREFIX, quiet
from heatproof.models.load.libraries import DownloadError
from heatproof.terminal import Terminal

# Each is a pattern that some file must match.
_NEEDED = ("config.json", "*processor_config.json", "tokenizer_config.json", "model*.safetensors")
_FETCHED = ["*.json", "model*.safetensors"]
_SHARDS = "model.safetensors.index.json"
_TEXTS_AT_ONCE = 32


@dataclass(frozen=True)
class ImageTextModel:
    """Each half is loaded when it is first needed. The `fingerprint` is of the weights."""

    name: str = field(compare=False)
    folder: Path = field(compare=False)
    device: torch.device = field(compare=False)
    fingerprint: str
    # The option that named it.
    flag: str = field(default="--words-model", compare=False)

    def of_pictures(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        """A row for each uint8 (h, w, 3) picture."""
        given = self._processor([Image.fromarray(one) for one in pictures], return_tensors="pt")
        with torch.no_grad():
            found = self._image_half.get_image_features(**given.to(self.device))
        return found.pooler_output.cpu().numpy()

    def of_texts(self, texts: Sequence[str]) -> np.ndarray:
        """SigLIP was trained on lower case, padded to full length with no mask. CLIP minds none
        of that."""
        padded = {"padding": "max_length", "truncation": True, "max_length": self._most_tokens}
        tokens = self._tokenizer([text.lower() for text in texts], **padded)["input_ids"]
        batches = torch.tensor(tokens, device=self.device).split(_TEXTS_AT_ONCE)
        with torch.no_grad():
            found = [self._text_half.get_text_features(input_ids=ids) for ids in batches]
        return torch.cat([one.pooler_output for one in found]).cpu().numpy()

    def scale_and_bias(self) -> tuple[float, float]:
        """What makes a logit of the cosine of an image and a text. CLIP has no bias."""
        bias = getattr(self._text_half, "logit_bias", None)
        return self._text_half.logit_scale.exp().item(), 0 if bias is None else bias.item()

    def check(self) -> None:
        """Refuses what can be known to be wrong without the weights."""
        self._config()
        self.can_read("")

    def is_too_long(self, text: str) -> bool:
        return len(self._tokenizer(text.lower())["input_ids"]) > self._most_tokens

    def can_read(self, text: str) -> bool:
        """A script that the tokenizer lacks is lost, or is spelt out byte by byte."""
        tokens = self._tokenizer(text.lower(), add_special_tokens=False)["input_ids"]
        kept = self._tokenizer.decode(tokens, skip_special_tokens=True)
        letters = sum(map(str.isalnum, text))
        return 2 * sum(map(str.isalnum, kept)) > letters and len(tokens) <= 2 * len(text)

    def seconds_per_picture(self) -> float:
        """From the speed of one product of a layer's size, so that no weights are loaded."""
        sizes = self._config().vision_config
        width, inner = sizes.hidden_size, sizes.intermediate_size
        tokens = getattr(sizes, "num_patches", None) or (sizes.image_size // sizes.patch_size) ** 2
        x, weights = (torch.ones(s, device=self.device) for s in ((tokens, width), (width, inner)))
        once = min(timeit.repeat(lambda: (x @ weights)[0, 0].item(), number=1, repeat=3))
        return once * sizes.num_hidden_layers * (2 + 4 * width / inner)

    @cached_property
    def _most_tokens(self) -> int:
        return self._config().text_config.max_position_embeddings

    @cached_property
    def _tokenizer(self) -> Any:
        # SigLIP's own class would need sentencepiece, for the same tokens.
        with self._loading() as transformers:
            return transformers.PreTrainedTokenizerFast.from_pretrained(self.folder)

    @cached_property
    def _processor(self) -> Any:
        with self._loading() as transformers:
            auto = transformers.AutoImageProcessor
            return auto.from_pretrained(self.folder, trust_remote_code=False)

    @cached_property
    def _image_half(self) -> Any:
        return self._without("text_config")

    @cached_property
    def _text_half(self) -> Any:
        return self._without("vision_config")

    def _config(self) -> Any:
        with self._loading() as transformers:
            config = transformers.AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
            if config.model_type not in ("clip", "siglip", "siglip2"):
                raise UsageError(
                    f"{self.flag} {self.name} is a {config.model_type} model. "
                    "Give a SigLIP or a CLIP."
                )
        return config

    def _without(self, half: str) -> Any:
        config = self._config()
        getattr(config, half).num_hidden_layers = 0
        safely = {"use_safetensors": True, "trust_remote_code": False, "output_loading_info": True}
        with self._loading() as transformers:
            module, loading = transformers.AutoModel.from_pretrained(
                self.folder, config=config, dtype=torch.float32, **safely
            )
        if missing := sorted(loading["missing_keys"]):
            raise UsageError(
                f"{self.flag} {self.name} has no weights for {some(missing, 3)}. "
                "Give a whole model of images and text."
            )
        return module.to(self.device).eval()

    @contextmanager
    def _loading(self) -> Iterator[Any]:
        import transformers

        try:
            with quiet(transformers.logging):
                yield transformers
        except HeatproofError:
            raise
        except Exception as error:
            raise UsageError(
                f"cannot load the model of images and text in {self.folder}: {first_line(error)}"
            ) from error


def open_image_text(
    name: str,
    device: torch.device,
    terminal: Terminal,
    *,
    may_download: bool,
    flag: str = "--words-model",
) -> ImageTextModel:
    """No host is contacted for a model that is on this machine."""
    try:
        import transformers  # noqa: F401
    except ImportError as error:
        raise UsageError(
            'a model of images and text needs transformers: pip install "heatproof[hf]".'
        ) from error
    source = name.removeprefix(PREFIX)
    if (folder := Path(source).expanduser()).exists():
        name = str(folder.absolute())
    elif (cached := _cached(source, flag)) and not _lacking(cached):
        folder = cached
    elif may_download:
        folder = _fetch(source, terminal, flag)
    else:
        raise UsageError(f"{name} is not on this machine. Give it as {flag}.")
    if lacking := _lacking(folder):
        raise UsageError(
            f"{flag} {name} has no {some(lacking)}. Give a SigLIP or a CLIP with its "
            "tokenizer and image processor, as `save_pretrained` writes them."
        )
    model = ImageTextModel(name, folder, device, _fingerprint(folder), flag)
    model.check()
    return model


def _lacking(folder: Path) -> list[str]:
    shards = read_json(folder / _SHARDS)["weight_map"] if (folder / _SHARDS).is_file() else {}
    needed = (*_NEEDED, "tokenizer.json", *sorted(set(shards.values())))
    return [pattern for pattern in needed if not any(folder.glob(pattern))]


def _cached(source: str, flag: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(source, "config.json")
    except ValueError as error:
        raise UsageError(
            f"{flag} {source} is neither a folder nor an id of the Hugging Face hub."
        ) from error
    return Path(config).parent if isinstance(config, str) else None


def _fetch(source: str, terminal: Terminal, flag: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class Hidden(tqdm):
        def __init__(self, *given: Any, **named: Any) -> None:
            super().__init__(*given, **named | {"disable": True})

    try:
        files = snapshot_download(source, allow_patterns=_FETCHED, dry_run=True, tqdm_class=Hidden)
        size = sum(file.file_size or 0 for file in files if file.will_download)
        terminal.say(f"Fetching {source} from the Hugging Face hub, once: {size / 1e6:,.0f} MB.")
        bar = None if terminal.enabled else Hidden
        return Path(snapshot_download(source, allow_patterns=_FETCHED, tqdm_class=bar))
    except Exception as error:
        raise DownloadError(
            f"cannot fetch {source}, the model of images and text: "
            f"{first_line(error.__cause__ or error).rstrip('.')}. Check the name and the "
            f"connection, or give a folder that holds it as {flag}."
        ) from error


def _fingerprint(folder: Path) -> str:
    paths = sorted(folder.glob("model*.safetensors"))
    return checksum(b"".join(_content(path, stamp(path)) for path in paths))


@cache
def _content(path: Path, stamp: str | None) -> bytes:
    """`stamp` has a file that changed read again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
