from html import unescape

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from heatproof.report.markdown import escaped, summary_markdown
from heatproof.report.page import Answer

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


def test_each_answer_is_one_item_with_its_status():
    answer = Answer("Sound?", "unmeasured", "one\n\n# two no_tumor", "Run `it`.", "data")
    html = MARKDOWN.render(summary_markdown("<b>x</b>", [answer, answer]))
    assert html.count("<li><strong>Sound?</strong> (not measured) one #") == 2
    assert "no_tumor <em>Run it.</em>" in html
    assert "&lt;b&gt;x&lt;/b&gt;" in html


def test_a_finding_s_name_in_a_question_adds_no_link():
    answer = Answer("[x](y): Sound?", "info", "Yes.", "", "data")
    assert "<a" not in MARKDOWN.render(summary_markdown("t", [answer]))
