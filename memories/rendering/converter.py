"""Python-Markdown, set up for text that nobody has vetted, and the sanitiser behind it."""

import re
import string
import threading
from collections.abc import Iterable
from xml.etree.ElementTree import Element, ElementTree

import nh3
from markdown import Markdown
from markdown.blockparser import BlockParser
from markdown.inlinepatterns import (
    REFERENCE_RE,
    InlineProcessor,
    ReferenceInlineProcessor,
    SubstituteTagInlineProcessor,
)
from markdown.treeprocessors import Treeprocessor
from markdown.util import AtomicString

from memories.rendering.blocks import BlockReader
from memories.rendering.budget import Budget, inline_cost, text_cost

_SANITISER = nh3.Cleaner(
    tags={
        *("p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "hr", "ul", "ol", "li", "input"),
        *("table", "thead", "tbody", "tr", "th", "td", "a", "br", "code", "del", "em", "strong"),
    },
    attributes={
        "*": set(),
        "a": {"href", "title"},
        "input": {"type", "checked", "disabled"},
        "ol": {"start", "class"},
        **{tag: {"class"} for tag in ("ul", "li", "code")},
        **{tag: {"align"} for tag in ("th", "td")},
    },
    set_tag_attribute_values={"input": {"aria-label": "Done"}},
    url_schemes={"http", "https", "mailto", "tel"},
    link_rel="noopener noreferrer nofollow",
)
# Python-Markdown marks its own placeholders with \x02 and \x03.
_RESERVED = re.compile("[\x02\x03]")
# A table's cell has no other way to break a line than <br>.
_LINE_BREAK = r"(?:  |\\)\n|<(?i:br) ?/?>\n?"
_EMAIL = r"(<)?(?<![\w.+@/:-])([^\W_][\w.+-]{0,63}+@(?:[\w-]{1,63}+\.){1,9}[a-zA-Z]{2,63})(?(1)>|(?![^\W_]|[@-]))"


class _Parser(BlockParser):
    budget: Budget

    def parseDocument(self, lines: Iterable[str]) -> ElementTree:
        reader = BlockReader(self.budget)
        root = reader.read(list(lines))
        self.md.references.update(reader.references)
        dearest = max((text_cost(url + (title or "")) for url, title in reader.references.values()), default=0)
        texts = (element.text for element in root.iter() if element.text and element.tag != "code")
        self.budget.spend(sum(inline_cost(text, dearest) for text in texts))
        return ElementTree(root)


class _Reference(ReferenceInlineProcessor):
    """Allows no space in `[text][label]`: `[a] [b]` is two links."""

    RE_LINK = re.compile(r"\[([^\]]*)\]")


class _Email(InlineProcessor):
    """In place of the libraries' own, which encode an address letter by letter and can take minutes on `a.a.a…`."""

    ANCESTOR_EXCLUDES = ("a",)

    def handleMatch(self, m: re.Match[str], data: str) -> tuple[Element, int, int]:  # type: ignore[override]
        link = Element("a", href=f"mailto:{m[2]}")
        link.text = AtomicString(m[2])
        return link, m.start(), m.end()


class _ImagesAsLinks(Treeprocessor):
    """Fetching an image would tell its host who read the memory, and when."""

    def run(self, root: Element) -> None:
        linked = {image for link in root.iter("a") for image in link.iter("img")}
        for image in list(root.iter("img")):
            source = image.attrib.pop("src", "")
            image.text = AtomicString(image.attrib.pop("alt", "") or "Image")
            image.tag = "span" if image in linked else "a"
            image.set("href", source)


class _Converter(threading.local):
    """A `Markdown` holds the state of the text that it is working on, so each thread has its own."""

    def __init__(self) -> None:
        self.markdown = markdown = Markdown(
            extensions=["pymdownx.magiclink", "pymdownx.tasklist", "pymdownx.tilde"],
            extension_configs={"pymdownx.tilde": {"subscript": False, "smart_delete": False}},
        )
        markdown.parser = self.parser = _Parser(markdown)
        markdown.ESCAPED_CHARS = list(string.punctuation)
        markdown.preprocessors.deregister("normalize_whitespace")
        markdown.preprocessors.deregister("html_block")
        for name in ("html", "entity", "automail", "magic-mail"):
            markdown.inlinePatterns.deregister(name)
        markdown.inlinePatterns.register(_Email(_EMAIL, markdown), "email", 84)
        markdown.inlinePatterns.register(SubstituteTagInlineProcessor(_LINE_BREAK, "br"), "linebreak", 100)
        markdown.inlinePatterns.register(_Reference(REFERENCE_RE, markdown), "reference", 170)
        markdown.treeprocessors.register(_ImagesAsLinks(markdown), "images_as_links", 15)


_converter = _Converter()


def convert(text: str, budget: Budget) -> str:
    """Sanitised HTML. Raises TooCostly before it would overspend."""
    budget.spend(text_cost(text))
    text = _RESERVED.sub("", text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    _converter.parser.budget = budget
    return _SANITISER.clean(_converter.markdown.reset().convert(text))
