"""Show an outline as text or as HTML. Whatever comes from the file stays plain text."""

import unicodedata
from collections.abc import Iterator
from typing import Any

from .._base.array import describe
from .._base.keys import MappingKey, where
from .._base.text import brief, printable
from .outline import Item, key_of, shown_bytes

_READABLE_LINES = 200
_MOST_HTML_ITEMS = 5000
_MOST_FACTS = 30
_MOST_HTML_LEVELS = 50


def size(nbytes: int) -> str:
    """Format a number of bytes in decimal units, such as `1.2 MB`."""
    amount = float(nbytes)
    for unit in ("B", "kB", "MB", "GB", "TB"):  # noqa: B007
        if amount < 999.95:
            break
        amount /= 1000
    else:
        unit = "PB"
    return f"{nbytes} B" if unit == "B" else f"{amount:.1f} {unit}"


def omission(path: tuple[Any, ...], what: str) -> str:
    """Format one line that gives the path and the description of a value that was not saved."""
    return f"{where(path)}: {what}"


def _name(item: Item) -> str:
    key = key_of(item)
    if isinstance(key, MappingKey):
        bare = key.key
        plain = type(bare) is str and bare[:1].isalpha() and " " not in bare and bare.isprintable()
        return str(bare) if plain else brief(bare)
    return "" if key is None else str(key)


def _what(item: Item, short: bool) -> str:
    """Describe one value of a checkpoint for its outline, as in `dict (3)`.

    The text shows an array's dtype and shape, a container's length, or a scalar's value. `short`
    drops the module from type names.
    """
    name = printable(item.type_name)
    name = name.rpartition(".")[2] if short and " " not in name else name
    if item.shape is not None:
        name = describe(item.dtype, item.shape) + ("" if short else f" {name}")
    elif item.children is not None:
        name += f" ({len(item.children):,})"
    elif item.preview is not None:
        is_scalar = "." not in item.type_name
        name = item.preview if is_scalar else f"{name} {item.preview}"
    return name if item.shared_with is None else f"{name} = {where(item.shared_with)}"


def _visible(root: Item, depth: int | None, budget: int) -> dict[Item, int]:
    """Choose how many children of each container to print, to stay within `budget` lines."""
    counts: dict[Item, int] = {}
    level, reached = [root], 0
    while (level := [item for item in level if item.children]) and reached != depth:
        sizes = [len(item.children or ()) for item in level]
        most = max(sizes)
        while depth is None and most > 2 and sum(min(n, most + 1) for n in sizes) > budget:
            most = most * 3 // 4
        if depth is None and sum(min(n, most + 1) for n in sizes) > budget:
            break
        counts |= {item: n if n <= most + 1 else most for item, n in zip(level, sizes, strict=True)}
        budget -= sum(min(n, most + 1) for n in sizes)
        level = [child for item in level for child in (item.children or [])[: counts[item]]]
        reached += 1
    return counts


def _rest(item: Item, shown: int) -> tuple[str, int]:
    hidden = (item.children or [])[shown:]
    return f"... {len(hidden):,} more", sum(shown_bytes(child) for child in hidden)


def _limited(facts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    shown = [(name, printable(text)) for name, text in facts[:_MOST_FACTS]]
    if len(facts) > _MOST_FACTS:
        shown.append(("", f"... {len(facts) - _MOST_FACTS:,} more"))
    return shown


def as_text(root: Item, facts: list[tuple[str, str]], depth: int | None, width: int) -> str:
    """Render a file's outline as a text tree with sizes, in lines no wider than `width`."""
    import textwrap

    counts = _visible(root, depth, _READABLE_LINES)
    lines = [_line(*row, width) for row in _rows(root, counts)] + [""]
    for name, text in _limited(facts):
        wrapped = textwrap.wrap(
            text,
            max(width, 20),
            initial_indent=f"{name:<9}",
            subsequent_indent=" " * 9,
            max_lines=8,
        )
        lines += [_clip(line, width) for line in wrapped]
    return "\n".join(lines)


def _rows(root: Item, counts: dict[Item, int]) -> Iterator[tuple[str, Item | str, int]]:
    stack: list[tuple[str, str, Item | tuple[str, int]]] = [("", "", root)]
    while stack:
        branch, trunk, item = stack.pop()
        if isinstance(item, tuple):
            yield branch, *item
            continue
        yield branch, item, shown_bytes(item)
        if item in counts and item.children:
            rows: list[Item | tuple[str, int]] = list(item.children[: counts[item]])
            if counts[item] < len(item.children):
                rows.append(_rest(item, counts[item]))
            stack.append((trunk + "└─ ", trunk + "   ", rows.pop()))
            stack += [(trunk + "├─ ", trunk + "│  ", row) for row in reversed(rows)]


def _line(branch: str, item: Item | str, nbytes: int, width: int) -> str:
    right = f" {size(nbytes):>8}" if nbytes else ""
    room = width - len(right)
    if isinstance(item, str):
        text = branch + item
    else:
        name, what = _name(item), _what(item, short=False)
        if _columns(branch + name + what) + 2 > room:
            what = _what(item, short=True)
            name = _clip(name, max(room - len(branch) - _columns(what) - 2, room // 2), middle=True)
        text = f"{branch}{name}: {what}" if name else what
    text = _clip(text, room)
    return text + " " * (room - _columns(text)) + right if right else text


def _columns(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(text) + sum(unicodedata.east_asian_width(char) in "WF" for char in text)


def _clip(text: str, width: int, middle: bool = False) -> str:
    kept, clipped = min(len(text), max(width, 0)), text
    while _columns(clipped) > width and kept > 0:
        kept -= 1
        tail = kept // 2 if middle else 0
        clipped = text[: kept - tail] + "…" + text[len(text) - tail :]
    return clipped


_STYLE = (
    "<style>.pytree{font:13px/1.6 ui-monospace,monospace;max-width:60em;overflow-wrap:anywhere}"
    ".pytree details>:not(summary){margin-left:1.2em}"
    ".pytree summary{cursor:pointer;display:list-item}"
    ".pytree .leaf{padding-left:1.1em}.pytree .what,.pytree .size{opacity:.7}"
    ".pytree .size{float:right;margin-left:1em}"
    ".pytree summary:hover,.pytree .leaf:hover{background:#8882}"
    ".pytree .facts{margin-top:.6em;padding-top:.4em;border-top:1px solid #8886}</style>"
)


def as_html(root: Item, facts: list[tuple[str, str]]) -> str:
    """Render a file's outline as a collapsible HTML tree that needs no JavaScript."""
    from html import escape

    counts = _visible(root, None, _MOST_HTML_ITEMS)

    def row(name: str, what: str, nbytes: int) -> str:
        right = f'<span class="size">{size(nbytes)}</span>' if nbytes else ""
        return f'{right}<b>{escape(name)}</b> <span class="what">{escape(what)}</span>'

    def element(item: Item, level: int) -> str:
        label = row(_name(item), _what(item, short=False), shown_bytes(item))
        if item not in counts or not item.children or level == _MOST_HTML_LEVELS:
            return f'<div class="leaf">{label}</div>'
        inner = [element(child, level + 1) for child in item.children[: counts[item]]]
        if counts[item] < len(item.children):
            inner.append(f'<div class="leaf">{row("", *_rest(item, counts[item]))}</div>')
        start = "<details>" if level else "<details open>"
        return f"{start}<summary>{label}</summary>{''.join(inner)}</details>"

    notes = "".join(f"<div>{row(name, text, 0)}</div>" for name, text in _limited(facts))
    return f'{_STYLE}<div class="pytree">{element(root, 0)}<div class="facts">{notes}</div></div>'
