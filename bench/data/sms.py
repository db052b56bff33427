"""The SMS Spam Collection."""

from bench.core.storage.downloads import pinned_file
from bench.data.dataset import Data, Dataset, Split
from bench.data.splits import hold_out

FILE = "sms/sms.tsv"
URL = (
    "https://raw.githubusercontent.com/justmarkham/pycon-2016-tutorial/"
    "5339710562cc46c4a32a369d63f1e8751a18a54e/data/sms.tsv"
)
SHA256 = "7d039a24a6083ed9ef0f806ebad56bbb976e3aeb8de05669173bfdc4996c239d"
LABELS = ("ham", "spam")


class Sms(Dataset):
    """Text messages, ham or spam (Almeida et al., 2011). A quarter are the test split."""

    # Its texts hold real telephone numbers, so it is not `public`, and records quote none.
    train_defaults = {"epochs": 6, "learning_rate": 2e-3}

    def load(self) -> Data:
        content = pinned_file(FILE, URL, SHA256, "the data set sms", "--dataset").read_text("utf-8")
        rows = (line.split("\t", 1) for line in content.split("\n") if line)
        # A text that stood in both splits would flatter every filter.
        classes = {text: LABELS.index(label) for label, text in rows}
        test, train = hold_out(Split([*classes], [*classes.values()]), len(classes) // 4)
        return Data(LABELS, train, test)
