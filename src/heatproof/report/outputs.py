"""One output's answers and sections, as they stand in the report of several."""

from dataclasses import replace

from heatproof.report.blocks import (
    Beside,
    Block,
    Browser,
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
    return replace(answer, text=f"{output}: {answer.text}")


def section_of(output: str, section: Section) -> Section:
    return Section(section.question, [_block(output, block) for block in section.blocks])


def _block(output: str, block: Block) -> Block:
    if isinstance(block, Beside | Fold):
        return replace(block, blocks=[_block(output, inner) for inner in block.blocks])
    if isinstance(block, Chart | Gallery | Matrix):
        return replace(block, name=_prefix(output) + block.name)
    if isinstance(block, Link):
        return replace(block, anchor=_prefix(output) + block.anchor)
    if isinstance(block, Browser):
        # Each would take half of the page's size.
        return Text(f"The cases are in the report of {output}, in the run's outputs folder.")
    return block
