"""The link from the latent variable to the total score."""
