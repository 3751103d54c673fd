"""One output's answers and sections, as they stand in the report of several."""

from dataclasses import replace

from heatproof.report.blocks import (
    Beside,
    Block,
    Cases,
    Chart,
    Fold,
    Gallery,
    Link,
    Matrix,
    Section,
    Text,
)
from heatproof.report.page import Answer
from heatproof.seeds import digest


def _prefix(output: str) -> str:
    plain = output.isascii() and output.replace("_", "").isalnum()
    return f"{output if plain else digest(output)[:8]}-"


def answer_of(output: str, answer: Answer) -> Answer:
    """Its lists of cases are in the output's own report."""

    def named(text: str) -> str:
        return text if not text or output in text else f"{output}: {text}"

    actions = [
        replace(
            action,
            sentence=named(action.sentence),
            picture=action.picture and _prefix(output) + action.picture,
            cases="",
        )
        for action in answer.actions
    ]
    text = answer.text and f"{output}: {answer.text}"
    return replace(answer, line=named(answer.line), text=text, actions=actions)


def section_of(output: str, section: Section) -> Section:
    """What it shows of one question, folded under its name."""
    blocks = [_block(output, block) for block in section.blocks]
    return Section(section.question, [Fold(output, blocks)] if blocks else [])


def _block(output: str, block: Block) -> Block:
    if isinstance(block, Beside | Fold):
        return replace(block, blocks=[_block(output, inner) for inner in block.blocks])
    if isinstance(block, Chart | Gallery | Matrix):
        return replace(block, name=_prefix(output) + block.name)
    if isinstance(block, Link):
        return replace(block, anchor=block.anchor.replace("figure-", f"figure-{_prefix(output)}"))
    if isinstance(block, Cases):
        return Text(f"The cases are in the report of {output}, in the run's outputs folder.", True)
    return block
