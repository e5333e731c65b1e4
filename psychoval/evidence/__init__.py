"""Classical evidence for a score: reliability, validity and meaningful change."""
