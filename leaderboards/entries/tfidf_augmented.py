"""The filter on words of tfidf.py, trained with the edited copies that `bench augment` makes."""

import pandas as pd
from tfidf import ROWS, trained

import bench

_rows = bench.augment(
    pd.DataFrame({"text": ROWS[0], "label": ROWS[1]}),
    threat="disguise,padding",
    source_label="spam",
)
words = trained(_rows.text, _rows.label)
