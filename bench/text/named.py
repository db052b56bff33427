"""The synonym tables and vectors that have a name. Apart from their loaders, which import much."""

USUAL_THREAT = "synonyms"
NAMED_TABLES = {
    "wordnet": "Built from WordNet 3.0; ships in the package.",
    "counter-fitted": "The papers' table (Jia et al., 2019); downloaded once.",
}
NAMED_VECTORS = {
    "minilm": "Each word embedded alone by all-MiniLM-L6-v2; 384 dimensions.",
    "glove": "The DNE paper's: GloVe 42B, 300 dimensions; a download of 1.9 GB.",
}
