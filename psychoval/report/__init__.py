"""One document model, the reports written in it and a writer for each format."""
