"""Word count. It loads string keys and combiners, on words of very unequal frequency.

As in Hadoop's WordCount, white space separates words, and case and punctuation are kept.
"""

from mrbench.plan import Job, Scan, col, count, group, write

TEXT = Scan("text")


def plan() -> Job:
    words = TEXT.select(word=col.line.split()).explode("word")
    return write(group("counts", words, by=["word"], count=count()), "tsv")
