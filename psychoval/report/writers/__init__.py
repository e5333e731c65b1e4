"""A document as HTML, Word, RTF or PDF. Each format's module has `write(pages) -> bytes`."""
