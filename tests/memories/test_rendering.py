import html
import re
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import pytest
from django.utils.safestring import SafeString
from hypothesis import given, settings
from hypothesis import strategies as st

from estratos.core.limits import CONTENT_BYTES
from memories.rendering import pages, to_html, to_html_many

PLAIN = '<pre class="plain-text">'
SECTION = """## Filing {n}

Send the **return** by the _seventh_, as [the guide](https://firm.example/guide/{n}) says. Late filing brings a
penalty, so ask the client for their records a full month ahead and chase them each week until they arrive.

1. Reconcile `2200` with the bank statement for the whole quarter
2. Have a second person check the figures and the client's reference

| Box | Holds |
|---|---|
| 1 | Tax that is due on sales and other outputs in the period |

Keep the working papers for six years.

"""


def shown(text):
    """The HTML without what makes no difference to a reader."""
    markup = re.sub(r' rel="[^"]*"| class="task-list[^"]*"', "", to_html(text))
    return re.sub(r"\n(?=<)|(?<=>)\n", "", markup)


def filled(unit, before=""):
    return before + unit * ((CONTENT_BYTES - len(before)) // len(unit))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("Steps:\n- a\n- b", "<p>Steps:</p><ul><li>a</li><li>b</li></ul>"),
        ("- a\n  - b\n    - c\n- d", "<ul><li>a<ul><li>b<ul><li>c</li></ul></li></ul></li><li>d</li></ul>"),
        ("- a\n\t- b", "<ul><li>a<ul><li>b</li></ul></li></ul>"),
        ("1. a\n  - b\n  - c\n2. d", "<ol><li>a<ul><li>b</li><li>c</li></ul></li><li>d</li></ol>"),
        ("1) a\n2) b", "<ol><li>a</li><li>b</li></ol>"),
        ("7. a\n8. b", '<ol start="7"><li>a</li><li>b</li></ol>'),
        ("- a\n\n1. b", "<ul><li>a</li></ul><ol><li>b</li></ol>"),
        ("- a\n\n- b", "<ul><li><p>a</p></li><li><p>b</p></li></ul>"),
        ("- a\nb\n\n  c", "<ul><li><p>a\nb</p><p>c</p></li></ul>"),
        ("It ends in\n2027. Then", "<p>It ends in\n2027. Then</p>"),
        ("a\n    ---", "<p>a\n---</p>"),
        (
            "1. Run:\n   ```sh\n   a <b>\n\n   - c\n   ```\n2. d",
            '<ol><li>Run:<pre><code class="language-sh">a &lt;b&gt;\n\n- c</code></pre></li><li>d</li></ol>',
        ),
        ("~~~\nall:\n\t*a* &amp;\n```\n~~~", "<pre><code>all:\n\t*a* &amp;amp;\n```</code></pre>"),
        ("```\nnever closed", "<pre><code>never closed</code></pre>"),
        ("a\n\n    b\n\n    c\nd", "<p>a</p><pre><code>b\n\nc</code></pre><p>d</p>"),
        (
            "Rates:\n| a | b |\n|---|--:|\n| `x\\|y` | 2 | 3 |\nAfter",
            '<p>Rates:</p><table><thead><tr><th>a</th><th align="right">b</th></tr></thead><tbody>'
            '<tr><td><code>x|y</code></td><td align="right">2 | 3</td></tr></tbody></table><p>After</p>',
        ),
        (
            "- [ ] a\n- [x] b",
            '<ul><li><input type="checkbox" disabled="" aria-label="Done"> a</li>'
            '<li><input type="checkbox" disabled="" checked="" aria-label="Done"> b</li></ul>',
        ),
        ("> a\nb\n> - c\n\nd", "<blockquote><p>a\nb</p><ul><li>c</li></ul></blockquote><p>d</p>"),
        ("\ufeff# C# #\r\n#tag\r\n\r\nb\r\n---\r\n* * *", "<h1>C#</h1><p>#tag</p><h2>b</h2><hr>"),
        ("a_b@c.example.", '<p><a href="mailto:a_b@c.example">a_b@c.example</a>.</p>'),
        ("<a@c.example> a@b", '<p><a href="mailto:a@c.example">a@c.example</a> a@b</p>'),
        ("~~old~~ ~5 to ~6 a_b_c", "<p><del>old</del> ~5 to ~6 a_b_c</p>"),
        ("a<br>b<BR />c `<br>` <br x>", "<p>a<br>b<br>c <code>&lt;br&gt;</code> &lt;br x&gt;</p>"),
        ("a  \nb\\\nc \\$5 &copy; R&D", "<p>a<br>b<br>c $5 © R&amp;D</p>"),
        ("See https://a.example/_b_/c.", '<p>See <a href="https://a.example/_b_/c">https://a.example/_b_/c</a>.</p>'),
        ("[a] [B]\n\n[a]: /a\n[b]:\n  </b> 'T'", '<p><a href="/a">a</a> <a href="/b" title="T">B</a></p>'),
    ],
)
def test_markdown_as_agents_write_it_looks_right(text, expected):
    assert shown(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "List<String>",
        "<script>alert(1)</script>",
        '<img src="x" onerror="alert(1)">',
        "<!-- a note -->",
        "{% raw %} {{ x }}",
        "<|endoftext|>",
        "w" * 3_000,
    ],
)
def test_html_and_templates_stay_visible_text(text):
    assert isinstance(to_html(text), SafeString)
    assert to_html(text) == f"<p>{html.escape(text, quote=False)}</p>"


@pytest.mark.parametrize("url", ["javascript:alert(1)", "JaVa&#115;cript:x", "data:text/html,x", "file:///etc/hosts"])
@pytest.mark.parametrize("form", ["[a]({})", "![a]({})", "[a]\n\n[a]: {}"])
def test_a_link_that_would_run_or_open_something_is_dead(url, form):
    assert shown(form.format(url)) == "<p><a>a</a></p>"


def test_an_image_is_shown_as_a_link():
    assert shown("![Chart](https://a.example/c.png)") == '<p><a href="https://a.example/c.png">Chart</a></p>'
    assert shown("[![](https://a.example/c.png)](/report)") == '<p><a href="/report">Image</a></p>'


def test_characters_that_cannot_be_shown_do_no_harm():
    assert to_html("a\ud83d\x00 \x0260\x03") == "<p>a? 60</p>"


def test_one_text_leaves_nothing_behind_for_the_next():
    assert to_html_many(["[a]: /a", "[a] and more"]) == ["", "<p>[a] and more</p>"]


COSTLY = {
    **{unit: filled(unit) for unit in ("[a](", "[", "`a", "*a ", "<a@", "&", "\n", "- a\n", "_www.a")},
    "nested brackets": "[" * 2_000 + "](b)" * 2_000,
    "wide table": filled("|\n", "|a" * 2_000 + "\n" + "|-" * 2_000 + "\n"),
    "repeated reference": "[a]: /" + "u" * 100_000 + "\n\n" + "[a] " * 500,
}


@pytest.mark.parametrize("name", COSTLY)
def test_what_is_too_costly_is_shown_as_plain_text(name):
    text = COSTLY[name] + "<b>"
    assert to_html(text) == f"{PLAIN}{html.escape(text, quote=False)}</pre>"


def test_markers_past_the_deepest_nesting_stay_text():
    markup = to_html("> " * 5_000 + "end")
    assert (markup.count("<blockquote>"), markup.count("&gt;")) == (20, 4_980)


def test_the_longest_memory_of_plain_words_is_rendered():
    words = " ".join(f"word{n}" for n in range(26_000))
    assert to_html(words) == f"<p>{words}</p>"


@pytest.mark.parametrize(("memories", "sections"), [(200, 1), (5, 50)])
def test_an_ordinary_page_is_rendered_in_full(memories, sections):
    page = to_html_many([SECTION.format(n=n) * sections for n in range(memories)])
    assert [markup.count("<table>") for markup in page] == [sections] * memories


def test_a_page_shares_one_budget_and_looks_the_same_once_cached():
    texts = [*(SECTION.format(n=n) * 200 for n in range(4)), "*short*"]
    first = to_html_many(texts)
    assert [markup.startswith(PLAIN) for markup in first] == [False, False, True, True, False]
    assert not to_html(texts[3]).startswith(PLAIN)
    assert to_html_many(texts) == first


def test_the_cache_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(pages, "_cache", type(pages._cache)(50_000, pages._cache.getsizeof))
    rendered = [to_html(f"{n} " + "a" * 5_000) for n in range(20)]
    assert len(pages._cache) == 4
    assert to_html("19 " + "a" * 5_000) is rendered[-1]


def test_threads_do_not_mix_their_texts():
    def links(n):
        return set(re.findall(r'href="/(\d+)"', to_html("- [x] *[a]*\n" * 100 + f"\n[a]: /{n}")))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(links, range(24))) == [{str(n)} for n in range(24)]


class Inspector(HTMLParser):
    def handle_starttag(self, tag, attrs):
        assert re.fullmatch(
            r"p|h\d|blockquote|pre|[hb]r|[uo]l|li|input|t(able|head|body|[rhd])|a|code|del|em|strong", tag
        )
        for name, value in attrs:
            assert name in {
                "href",
                "rel",
                "title",
                "class",
                "start",
                "align",
                "type",
                "checked",
                "disabled",
                "aria-label",
            }
            assert name != "href" or not value.strip().lower().startswith("javascript:")


PIECES = [
    *"[]()<>*_`~\\|&!#\"' \t\na",
    *("\n\n", "- ", "1. ", "> ", "```", "](", "]: ", "-|-", "[x] ", "javascript:x", "https://a.example", "a@b.example"),
    *("<script>", "<img src=x>", ' style="a"', "&#x3c;", "\x02", "\x03", "\x00", "\r", "\u00a0"),
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_short_text_is_rendered_and_inert(text):
    markup = to_html(text)
    assert not markup.startswith(PLAIN)
    Inspector().feed(markup)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.lists(st.sampled_from(["- ", "1. ", "3) ", "> ", "  ", "\t", "# ", "|", "\n", "\n-|-\n", "\n===\n"])))
)
def test_no_word_is_lost_or_moved_whatever_the_blocks(prefixes):
    text = "\n".join(f"{''.join(prefix)}word{n}" for n, prefix in enumerate(prefixes))
    assert re.findall(r"word\d+", to_html(text)) == re.findall(r"word\d+", text)


def test_a_cell_of_a_table_can_hold_two_lines():
    assert "<td>Maya<br>\nTom</td>" in to_html("| Who |\n|---|\n| Maya<br>Tom |")
