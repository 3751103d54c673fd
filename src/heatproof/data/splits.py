"""What a split's name says of its role, and the name that it has in a run.

In a run the name alone gives the role. All training data is `train`. Other splits stay apart:
`is_validation` tells those that may choose a threshold or an epoch, and the rest are for testing.
"""

import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from heatproof.errors import UsageError, some

TRAIN, VALIDATION, TEST, IGNORE = "train", "val", "test", "ignore"
ROLES = (TRAIN, VALIDATION, TEST, IGNORE)

_ROLE_WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
# A split with one of these is for testing, and is never renamed. So is an "external validation".
_HELD_OUT_WORDS = {"holdout", "heldout", "eval", "evaluation", "unseen", "external"}
_TUNING_WORDS = {"tune", "tuning"}
_KNOWN_WORDS = {*_ROLE_WORDS, *_HELD_OUT_WORDS, *_TUNING_WORDS}
_CONTENT_WORDS = {"set", "data", "images", "imgs", "masks", "labels", "seg", "gt"}
_ROLE_WORD = "|".join(sorted(_ROLE_WORDS, key=len, reverse=True))
_MOST_IN_ADVICE = 12

Telling = tuple[str, frozenset[str]]


def _words(name: str) -> list[str]:
    """`TrainImages`, `trainval`, `held-out` and `test_set2`, in lower-case words."""
    name = unicodedata.normalize("NFKC", name)
    whole = re.fullmatch(rf"({_ROLE_WORD})(?:set|data)?", name.strip().lower())
    if whole:
        return [whole[1]]
    text = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    text = re.sub(r"\b(h[eo]ld) out", r"\1out", text)
    text = re.sub(r"\B(set|data)\b", "", text)
    return re.sub(rf"\b({_ROLE_WORD})(?:and)?({_ROLE_WORD})\b", r"\1 \2", text).split()


def said_role(name: str) -> str | None:
    """The role that a name gives beyond doubt, as `Training`, `train_val` and `seg_test` do."""
    if marked := re.fullmatch(r"(val|test) \(.+\)", name):
        return marked[1]
    words = set(_words(name))
    roles = {_ROLE_WORDS[word] for word in words & _ROLE_WORDS.keys()}
    if words & {"no", "non", "not"}:
        return None
    if TRAIN in roles:
        return None if TEST in roles or words & (_HELD_OUT_WORDS - {"external"}) else TRAIN
    if TEST in roles or words & _HELD_OUT_WORDS:
        return TEST
    return VALIDATION if roles or words & _TUNING_WORDS else None


def names_a_split(name: str) -> bool:
    """Whether a file or a folder is a split by its name. `external` may as well be a class."""
    return said_role(name) is not None and bool(_ROLE_WORDS.keys() & _words(name))


def is_validation(split: object) -> bool:
    """For a split's name in a run. A missing name has no role."""
    return isinstance(split, str) and said_role(split) == VALIDATION


def is_for_testing(split: object) -> bool:
    """For a split's name in a run: whether it is kept for judging a finished model."""
    return isinstance(split, str) and split != TRAIN and not is_validation(split)


def is_generic(split: str) -> bool:
    """Whether a name such as `external_test` or `val_2` holds nothing that could name a person."""
    stem = re.sub(r"(?:[ _-][A-Za-z]|[ _-]?[0-9])$", "", split)
    known = _KNOWN_WORDS | {"internal", "set", "all"}
    return bool(re.fullmatch(r"[A-Za-z][A-Za-z _-]*", stem)) and set(_words(stem)) <= known


@lru_cache(maxsize=1024)
def telling_name(name: str) -> Telling | None:
    """The role, and what tells it from others of that role, of a name such as `test2_masks`."""
    words = {word for word in _words(name) if len(word) > 1}
    role = said_role(name)
    if role is None or not words <= {*_KNOWN_WORDS, *_CONTENT_WORDS, "internal"}:
        return None
    marks = re.findall(r"(?<![a-z])[a-z](?![a-z])|[0-9]+|[a-z]+ternal", name.lower())
    return role, frozenset(marks)


def by_preference(splits: Iterable[str]) -> list[str]:
    """Validation, test, then training; the plain name first, and external data last."""

    def place(name: str) -> tuple[object, ...]:
        is_external = "external" in _words(name)
        return name == TRAIN, not is_validation(name), name not in ROLES, is_external, name

    return sorted(set(splits), key=place)


def internal_first(splits: Iterable[str]) -> list[str]:
    """Of held-out splits, the one that the others are set against comes first."""
    return sorted(by_preference(splits), key=lambda name: "external" in name.lower())


def same_name(name: str) -> str:
    """Case and spacing make no other split."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def plain_role(name: str) -> str | None:
    """The role of a name that is one word for it and no more, such as `Testing`."""
    return _ROLE_WORDS.get(same_name(name))


def read_roles(stated: Iterable[str]) -> dict[str, str]:
    """The values of --split-role, as the role of each `same_name`."""
    roles: dict[str, str] = {}
    for text in stated:
        name, _, word = text.rpartition("=")
        role = IGNORE if same_name(word) == IGNORE else plain_role(word)
        if not name.strip() or role is None:
            raise UsageError(
                f"--split-role is {text!r}. Give NAME=train, NAME=val, NAME=test or NAME=ignore."
            )
        if roles.setdefault(same_name(name), role) != role:
            raise UsageError(f"--split-role gives {name!r} two roles. Keep one.")
    return roles


def name_splits(written: Iterable[str], stated: Mapping[str, str]) -> dict[str, str | None]:
    """The run's name for each name in the data, or None for a split that is to be ignored."""
    counts = Counter(written)
    usual: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        usual.setdefault(same_name(name), name)
    roles = {name: stated.get(key) or said_role(name) for key, name in usual.items()}
    doubtful = {name for name in _in_doubt(roles) if same_name(name) not in stated}
    if doubtful:
        raise _question(sorted(doubtful))
    members = defaultdict(list)
    for name, role in roles.items():
        members[role].append(name)
    return {
        name: _run_name(same := usual[same_name(name)], str(roles[same]), members[roles[same]])
        for name in counts
    }


def _in_doubt(roles: Mapping[str, str | None]) -> set[str]:
    doubtful = {name for name, role in roles.items() if role is None}
    training = [name for name, role in roles.items() if role == TRAIN]
    if len(training) > 1 and VALIDATION in roles.values():
        # Pascal VOC's `trainval` repeats `train` and `val`, and a model saw one or both.
        doubtful |= {n for n in training if VALIDATION in map(_ROLE_WORDS.get, _words(n))}
    if not training and len(roles) > 1:
        # In clinical papers, the development set is what a model was trained on.
        doubtful |= {n for n, role in roles.items() if role == VALIDATION and "dev" in _words(n)}
    return doubtful


def _run_name(name: str, role: str, with_that_role: Collection[str]) -> str | None:
    if role in (TRAIN, IGNORE):
        return TRAIN if role == TRAIN else None

    plain = [each for each in with_that_role if plain_role(each) == role]
    says_so = role == VALIDATION or role in map(_ROLE_WORDS.get, _words(name))
    if (says_so and len(with_that_role) == 1) or plain == [name] or same_name(name) == role:
        return role
    misleads = (said_role(name) or TEST) != role or same_name(name) == "all"
    return f"{role} ({name})" if misleads else name


def _question(names: list[str]) -> UsageError:
    which = "split" if len(names) == 1 else "splits"
    shown = names[:_MOST_IN_ADVICE]
    flags = " ".join(f"--split-role {shlex.quote(f'{name}=test')}" for name in shown)
    return UsageError(
        f"was the model trained on the {which} {some(map(repr, names), _MOST_IN_ADVICE)}? The name "
        f"does not tell. Say so with {flags}, or with train, val or ignore in place of test. "
        "If the data has no splits, give --split-column none."
    )
