from bench.data.hub import HubDataset


class AgNews(HubDataset):
    """News leads on four topics (Zhang et al., 2015)."""

    repo = "fancyzhx/ag_news"
    revision = "eb185aade064a813bc0b7f42de02595523103ca4"
    repo_folder = "data"
    labels = ("World", "Sports", "Business", "Sci/Tech")
    official_training_rows = 120_000
