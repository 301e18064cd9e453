"""A text file as batches of records, each with its `line` and its `fields`, however many."""

import csv
import gzip
import io
import itertools
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.spelling import spell
from polars_tensor.files.listing import open_bytes
from polars_tensor.files.source import Source

FIELDS = pl.col("fields")
_FIELD = pl.element()
IS_FILLED = _FIELD != ""
COMMENT = r"^([#%]+(\s|$)|%%)"
SPACES = " "  # as a separator, any run of spaces and tabs
BATCH_CHARACTERS = 2 << 20
#: A quoted field that is longer is taken for an open quote, before it fills the memory.
_MOST_IN_QUOTES = 64 << 20
_PADDING = " \t\r\n\0\x1a\xa0"
_BYTE_ORDER_MARK = "\ufeff"
_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 200
_MISREAD = r"ï»¿|ÿþ|þÿ|.{0,3}\0.\0"  # how UTF-8 and UTF-16 start, when decoded as something else

Records = Iterator[pl.DataFrame]


class TextFile:
    """An open file, past its skipped rows."""

    def __init__(self, name: str, text: TextIO, source: Source) -> None:
        self.name, self.source, self._text = name, source, text
        self._line = 1 + sum(1 for _ in itertools.islice(text, source.skip_rows or 0))
        self._chunk = self._next_chunk()
        if not self._chunk.strip():
            raise TensorError("the file is empty")
        if re.match(_MISREAD, self._chunk):
            raise UnicodeError
        lines = re.sub(r"\A\s*\n", "", self._chunk).split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
        #: The first lines, from which to tell how the file is written.
        self.sample = [line for line in lines if line.strip()]

    def _next_chunk(self) -> str:
        self.source.check()
        chunk = self._text.read(BATCH_CHARACTERS) + self._text.readline()
        return chunk.replace(_BYTE_ORDER_MARK, "")  # files joined end to end have several

    def lines(self) -> Iterator[pl.DataFrame]:
        """Batches of each `line`'s number and `text`."""
        while self._chunk:
            text = pl.Series("text", [self._chunk.removesuffix("\n")]).str.split("\n")[0]
            lines = text.to_frame("text").with_row_index("line")
            first, self._line = self._line, self._line + len(text)
            yield lines.with_columns(pl.col("line").cast(pl.Int64) + first)
            self._chunk = self._next_chunk()

    def records(self, separator: str) -> Records:
        """Fields less their quotes and padding, in Unicode's composed form.

        A blank line has no field, or an empty one.
        """
        quote = self.source.quote or '"'
        for lines in self.lines():
            text = lines["text"]
            has_quotes = quote != "none" and len(separator) == 1 and quote in self._chunk
            if has_quotes and not text.str.contains(_idle_quotes(separator, quote)).all():
                records, is_padded = self._quoted(lines, separator, quote), True
            else:
                text = text.str.replace_all(quote, "", literal=True) if has_quotes else text
                records = lines.with_columns(text).select("line", split(pl.col("text"), separator))
                bare = self._chunk.replace(quote, "") if has_quotes else self._chunk
                is_padded = _has_padding(f"\n{bare}\n", separator)
            # Both are slow, and few files need either.
            if is_padded:
                records = records.with_columns(FIELDS.list.eval(_FIELD.str.strip_chars(_PADDING)))
            if not unicodedata.is_normalized("NFC", self._chunk):
                records = records.with_columns(FIELDS.list.eval(_FIELD.str.normalize()))
            yield records

    def _quoted(self, lines: pl.DataFrame, separator: str, quote: str) -> pl.DataFrame:
        """Python's reader is slow, but it alone refuses every quote that does not pair up."""
        written = self._chunk.removesuffix("\n").split("\n")
        first, n_lines = lines["line"][0], len(written)

        def feed() -> Iterator[str]:
            yield from [f"{line}\n" for line in written]
            for line in self._text:  # a field in quotes may run on past the batch
                written.append(line.replace(_BYTE_ORDER_MARK, ""))
                yield written[-1]

        reader = csv.reader(
            feed(), delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
        )
        rows, starts, start = [], [], 0
        limit = csv.field_size_limit(_MOST_IN_QUOTES)
        try:
            for row in reader:
                # Polars takes text far faster than lists, and no field holds this mark.
                rows.append(_BYTE_ORDER_MARK.join(row))
                starts.append(start)
                if reader.line_num - start > 1 and self.source.quote is None:
                    _refuse_fused(written[start : reader.line_num], separator, row, first + start)
                if (start := reader.line_num) >= n_lines:
                    break
        except csv.Error as error:
            raise TensorError(
                f"line {first + start} has an open quote, or text after a closing one: "
                f"{written[start][:200]!r}; mend it, or give {spell('quote', 'none')} if quotes "
                "are part of the labels"
            ) from error
        finally:
            csv.field_size_limit(limit)
        self._line, self._chunk = first + start, self._chunk + "".join(written[n_lines:])
        fields = pl.Series(rows).str.split(_BYTE_ORDER_MARK)
        if separator == SPACES:
            fields = fields.list.filter(IS_FILLED)
        return pl.DataFrame({"line": pl.Series(starts) + first, "fields": fields})

    def separator(self, names: Sequence[str] = (), width: int = 0, ragged: bool = False) -> str:
        """The one that is given, or else the one that shows `names`, and gives even rows."""
        if given := self.source.separator:
            return "\t" if given in ("\\t", "tab") else given
        lines = [line for line in self.sample if line[0] not in "#%"] or self.sample
        if re.search(r"\.(tsv|tab)(\.gz)?$", self.name.lower()) and any("\t" in n for n in lines):
            return "\t"
        if declared := re.fullmatch(r"sep=(.)", self.sample[0]):
            return declared[1]
        wanted = {name.casefold() for name in names}

        def merit(separator: str) -> tuple[int, bool, int]:
            rows = [_loosely(line, separator) for line in lines]
            widths = Counter(2 if ragged else len(row) for row in rows if len(row) > 1)
            shown = (len(wanted & {cell.strip().casefold() for cell in row}) for row in rows)
            return max(shown) if widths else 0, width in widths, max(widths.values(), default=0)

        merits = {separator: merit(separator) for separator in _SEPARATORS}
        best, second, *_ = sorted(merits, key=merits.__getitem__, reverse=True)
        if not merits[best][-1]:
            return SPACES if not ragged and merit(SPACES)[-1] == len(lines) else ","
        if merits[best] == merits[second] and best != "\t":  # which labels seldom hold
            raise TensorError(
                f"its fields may be split at {best!r} or at {second!r}; give {spell('separator')}"
            )
        return best


@contextmanager
def open_text(file: str, source: Source) -> Iterator[TextFile]:
    """Open a text file, and put its name on any error in reading it."""
    try:
        with open_bytes(file) as packed:
            raw = gzip.GzipFile(fileobj=packed) if file.lower().endswith(".gz") else packed
            yield TextFile(file, io.TextIOWrapper(raw, source.codec), source)
    except UnicodeError as error:
        raise TensorError(
            f"{file} is not {source.codec} text; name its encoding, as in "
            f"{spell('encoding', 'utf-16')} (Excel's Unicode text), {spell('encoding', 'cp1252')} "
            f"(Windows' CSV) or {spell('encoding', 'utf-8')}"
        ) from error
    except (TensorError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise TensorError(f"{file}: {error}") from error


def split(text: pl.Expr, separator: str) -> pl.Expr:
    if separator != SPACES:
        return text.str.split(separator).alias("fields")
    spaced = text.str.replace_all("\t", " ", literal=True)
    return spaced.str.split(" ").list.filter(IS_FILLED).alias("fields")


def refuse_first(records: pl.DataFrame, condition: pl.Expr, fail: Callable[..., str]) -> None:
    """Raise with a message that is made from the first record that meets the condition."""
    for row in records.filter(condition).head(1).rows():
        raise TensorError(fail(*row))


def _escaped(characters: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in characters)


def _has_padding(text: str, separator: str) -> bool:
    """Whether some field starts or ends in padding."""
    pads = [pad for pad in _PADDING if pad not in (separator, "\n") and pad in text]
    pairs = (pair for pad in pads for end in ("\n", separator) for pair in (pad + end, end + pad))
    whole = pl.Series([text])  # Polars finds two characters several times as fast as Python
    return any(whole.str.contains(pair, literal=True).item() for pair in pairs)


def _idle_quotes(separator: str, quote: str) -> str:
    """Matches a line whose quotes protect nothing, as when a program quotes every label."""
    between, mark = _escaped(separator), _escaped(quote)
    text = rf"[^{between}{mark}\t]*" if separator == SPACES else f"[^{between}{mark}]*"
    field = f"(?:{text}| *{mark}{text}{mark} *)"
    return f"^{field}(?:{between}{field})*$"


def _loosely(line: str, separator: str) -> list[str]:
    bare = re.sub(r'"[^"]*"', lambda quoted: quoted[0][1:-1].replace(separator, "_"), line)
    return bare.split(None if separator == SPACES else separator)


def _refuse_fused(lines: Sequence[str], separator: str, row: list[str], number: int) -> None:
    """Two stray quotes look like one field. That is likely when most lines are whole rows."""
    are_whole = [line.count(separator) == len(row) - 1 for line in lines if line.strip()]
    if 2 * sum(are_whole) > len(are_whole):
        raise TensorError(
            f"a quote on line {number} runs on to line {number + len(lines) - 1}, over lines that "
            f"look like rows of their own; {either_reading()}"
        )


def either_reading() -> str:
    as_text, as_quote = spell("quote", "none"), spell("quote", '"')
    return f"give {as_text} if quotes are part of the labels, or {as_quote} if that is one field"
