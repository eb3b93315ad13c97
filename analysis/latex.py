"""A table of text as LaTeX (booktabs), with the names in it as plain text."""

import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

_TABLE = r"""%% Needs \usepackage{booktabs}.
\begin{table}
\centering\small
\caption{%s}
\begin{tabular}{%s}
\toprule
%s
\midrule
%s
\bottomrule
\end{tabular}
\end{table}
"""


def as_latex(shown: pd.DataFrame, caption: str, stubs: int = 1) -> str:
    """The first `stubs` columns name the rows, and are set flush left."""
    head, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in [shown.columns, *shown.to_numpy()])
    return _TABLE % (escaped(caption), ("l" * stubs).ljust(shown.shape[1], "r"), head, "\n".join(rows))


def escaped(text: str) -> str:
    line = "".join(character if character.isprintable() else " " for character in text)
    latex: str = unicode_to_latex(line, unknown_char_warning=False).replace("|", r"\textbar{}")
    # At the start of a row, these would be read as arguments of the line break or rule before it.
    return f"{{{latex}}}" if latex.lstrip().startswith(("[", "*")) else latex
