"""Image classifiers from the transformers library, by id or from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import nn

from heatproof.data.preprocessing import Preprocessing
from heatproof.errors import HeatproofError, UsageError, first_line, some
from heatproof.models.class_names import names_by_index
from heatproof.models.classifier import Origin
from heatproof.models.load.libraries import download_failed, timm_preprocessing
from heatproof.models.load.processors import preprocessing_of

PREFIX = "hf:"


def build_hugging_face(
    name: str, *, pretrained: bool, transformed: bool = False
) -> tuple[nn.Module, Origin]:
    """The model and what it publishes. No code from its repository is run.

    Its processor is left alone if the images are `transformed` by the user.
    """
    try:
        import transformers
    except ImportError as error:
        raise UsageError(f'{name} needs transformers: pip install "heatproof[hf]".') from error
    source = name.removeprefix(PREFIX)
    try:
        with quiet(transformers.logging):
            config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
            module = _classifier(transformers, source, config, pretrained)
            preprocessing = None if transformed else _preprocessing(transformers, source, config)
    except HeatproofError:
        raise
    except Exception as error:
        if Path(source).is_dir():
            raise UsageError(f"cannot load the model in {source}: {first_line(error)}") from error
        raise download_failed(name, error) from error
    # transformers takes the keys of timm's `label_names` for the names, if that is a dict.
    labels = getattr(config, "label_names", None)
    labels = labels if isinstance(labels, dict) else config.id2label
    unnamed = all(label == f"LABEL_{index}" for index, label in labels.items())
    names = None if unnamed else names_by_index(labels, config.num_labels)
    return module, Origin(name, preprocessing, names)


def _classifier(transformers: Any, source: str, config: Any, pretrained: bool) -> nn.Module:
    saved_as = " ".join(config.architectures or [])
    for kind in ("detection", "segmentation"):
        if kind in saved_as.lower():
            raise UsageError(f"{source} is a {kind} model ({saved_as}); give an image classifier.")
    auto = transformers.AutoModelForImageClassification
    if type(config) not in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
        raise UsageError(f"{source} is a {config.model_type} model; give an image classifier.")
    if not pretrained:
        return auto.from_config(config)
    module, loading = auto.from_pretrained(source, config=config, output_loading_info=True)
    missing = sorted(key for key in loading["missing_keys"] if "num_batches_tracked" not in key)
    if missing:
        raise UsageError(
            f"{source} has no weights for {some(missing, 3)}, which would be random; "
            "give a model that was trained as a classifier."
        )
    return module


def _preprocessing(transformers: Any, source: str, config: Any) -> Preprocessing | None:
    if config.model_type == "timm_wrapper" and getattr(config, "pretrained_cfg", None):
        from timm.data import resolve_data_config

        return timm_preprocessing(resolve_data_config(config.pretrained_cfg))
    if Path(source).is_dir() and not any(Path(source).glob("*processor_config.json")):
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
