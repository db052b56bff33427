"""The synonym tables and vectors that have a name. Apart from their loaders, which import much."""

USUAL_THREAT = "synonyms"
#: Enough edits by anything make any text, so that threat has a limit even without --max-swaps.
ANY_THREAT, ANY_EDITS = "any", 3
NAMED_TABLES = {
    "wordnet": "Built from WordNet 3.0; ships in the package.",
    "counter-fitted": "The papers' table (Jia et al., 2019); downloaded once.",
}
#: Of the table as it is loaded. A user's file can have its name.
COUNTER_FITTED_CHECKSUM = "ffbcebf90cf267bf7a7573c6c7f33dd75fd237897d6ff27a4a9c4340ba60de06"
NAMED_VECTORS = {
    "minilm": "Each word embedded alone by all-MiniLM-L6-v2; 384 dimensions.",
    "glove": "The DNE paper's: GloVe 42B, 300 dimensions; a download of 1.9 GB.",
}
