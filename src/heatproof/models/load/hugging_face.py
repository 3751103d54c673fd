"""Image classifiers from the transformers library, by id or from a folder."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import nn

from heatproof.data.preprocessing import Preprocessing
from heatproof.errors import HeatproofError, UsageError, first_line, some
from heatproof.models.class_names import names_by_index
from heatproof.models.load.libraries import WRAPPING, download_failed, timm_preprocessing
from heatproof.models.load.processors import preprocessing_of
from heatproof.models.origin import Origin
from heatproof.models.probe.backbones import PROMPTS_ADVICE, advice_for_backbone

PREFIX = "hf:"
SAVING_THE_HEAD = 'peft saves a new head only if it is named, as in modules_to_save=["classifier"]'


def build_hugging_face(
    name: str,
    *,
    pretrained: bool,
    transformed: bool = False,
    adapter: Path | None = None,
    supplied: Collection[str] = (),
) -> tuple[nn.Module, Origin]:
    """The model and what it publishes. No code from its repository is run.

    Its processor is left alone if the images are `transformed` by the user. It may lack the
    weights that are `supplied` by an `adapter`, whose own processor and class names come first.
    """
    source = name.removeprefix(PREFIX)
    with opening(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        module, missing = _classifier(transformers, source, config, pretrained)
        if missing := [key for key in missing if key not in supplied]:
            raise _lacking(name, missing, adapter is not None)
        if adapter is not None and (adapter / "config.json").is_file():
            config = type(config).from_pretrained(adapter)
            own: Any = module.config
            own.problem_type = getattr(config, "problem_type", None)
        framing = str(adapter) if adapter is not None and has_processor(adapter) else source
        preprocessing = (
            None if transformed else published_preprocessing(transformers, framing, config)
        )
    # transformers takes the keys of timm's `label_names` for the names, if that is a dict.
    labels = getattr(config, "label_names", None)
    labels = labels if isinstance(labels, dict) else config.id2label
    unnamed = all(label == f"LABEL_{index}" for index, label in labels.items())
    names = None if unnamed else names_by_index(labels, config.num_labels)
    return module, Origin(name, preprocessing, names)


def _lacking(name: str, missing: list[str], under_adapter: bool) -> UsageError:
    cause = f"{name} has no weights for {some(missing, 3)}, which would be random"
    if not all("classifier" in key or "norm" in key for key in missing):
        return UsageError(f"{cause}; give a model that was saved whole.")
    if under_adapter:
        return UsageError(f"{cause}; {SAVING_THE_HEAD}.")
    return UsageError(f"{cause}: it is a backbone. {advice_for_backbone(name)}")


@contextmanager
def opening(name: str) -> Iterator[Any]:
    """transformers, kept quiet. Its errors become ours."""
    transformers, source = library(name), name.removeprefix(PREFIX)
    try:
        with quiet(transformers.logging):
            yield transformers
    except HeatproofError:
        raise
    except Exception as error:
        if Path(source).is_dir():
            raise UsageError(f"cannot load the model in {source}: {first_line(error)}") from error
        raise download_failed(name, error) from error


def library(needed_by: str) -> Any:
    try:
        import transformers
    except ImportError as error:
        raise UsageError(f'{needed_by} needs transformers: pip install "heatproof[hf]".') from error
    return transformers


def is_hub_id(name: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name, re.ASCII) is not None


def has_processor(folder: Path) -> bool:
    return any(folder.glob("*processor_config.json"))


def _classifier(
    transformers: Any, source: str, config: Any, pretrained: bool
) -> tuple[nn.Module, list[str]]:
    """With the weights that its files lack."""
    saved_as = " ".join(config.architectures or [])
    for kind in ("detection", "segmentation"):
        if kind in saved_as.lower():
            raise UsageError(f"{source} is a {kind} model ({saved_as}); {WRAPPING}.")
    if hasattr(config, "text_config") and "ForImageClassification" not in saved_as:
        raise UsageError(f"{source} is a model of images and text. {PROMPTS_ADVICE}")
    auto = transformers.AutoModelForImageClassification
    if type(config) not in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
        if hasattr(config, "image_size"):
            raise UsageError(f"{source} is a backbone. {advice_for_backbone(PREFIX + source)}")
        raise UsageError(f"{source} is a {config.model_type} model; give an image classifier.")
    if not pretrained:
        return auto.from_config(config, trust_remote_code=False), []
    module, loading = auto.from_pretrained(
        source, config=config, output_loading_info=True, trust_remote_code=False
    )
    return module, sorted(key for key in loading["missing_keys"] if "num_batches" not in key)


def published_preprocessing(transformers: Any, source: str, config: Any) -> Preprocessing | None:
    if config.model_type == "timm_wrapper" and getattr(config, "pretrained_cfg", None):
        from timm.data import resolve_data_config

        return timm_preprocessing(resolve_data_config(config.pretrained_cfg))
    if Path(source).is_dir() and not has_processor(Path(source)):
        return None
    processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    return preprocessing_of(processor, getattr(config, "image_size", None))


@contextmanager
def quiet(logging: Any) -> Iterator[None]:
    """Hold back the library's tables and bars; what matters in them becomes an error here."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
