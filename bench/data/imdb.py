from bench.data.hub import HubDataset


class Imdb(HubDataset):
    """Whole film reviews, negative or positive (Maas et al., 2011)."""

    repo = "stanfordnlp/imdb"
    repo_folder = "plain_text"
    local_folder = "imdb"
    labels = ("negative", "positive")
    official_training_rows = 25_000
