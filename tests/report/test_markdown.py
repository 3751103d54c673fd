import re
from html import unescape

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from heatproof.report.markdown import escaped, summary_markdown
from heatproof.report.page import Action, Answer, Harm
from heatproof.report.questions import CASES, DATA
from heatproof.report.verdict import Verdict

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@given(st.text("ab1 _*`~[]()<>!&#;:|\\$@/.-\n", min_size=1))
def test_users_text_comes_out_as_it_went_in(text):
    html = MARKDOWN.renderInline(escaped(text))
    assert "<" not in html
    assert unescape(html).replace("\u200b", "") == " ".join(text.split())


def test_nobody_is_mentioned_and_nothing_is_linked():
    shown = MARKDOWN.renderInline(escaped("@team #12 https://example.org www.example.org :smile:"))
    for active in ("@team", "#12", "://", "www.example", ":smile"):
        assert active not in shown


def test_actions_come_first_and_each_question_is_one_item_with_its_status():
    action = Action(Harm.LEAK, "serious", "[x](y) leaks.", "Run `it`.")
    answers = [
        Answer(CASES, "unmeasured", "", "one\n\n# two no_tumor"),
        Answer(DATA, "serious", "Leaks", "No.", [action]),
    ]
    html = MARKDOWN.render(summary_markdown("<b>x</b>", Verdict.of(answers)))
    assert re.findall("<li>(.*)</li>", html.replace("\u200b", "")) == [
        "Serious: <strong>[x](y) leaks.</strong> Run it.",
        f"<strong>{CASES.text}</strong> (not measured) one # two no_tumor",
        f"<strong>{DATA.text}</strong> (serious) No.",
    ]
    assert "&lt;b&gt;x&lt;/b&gt;" in html
