"""Where in the retina is the evidence for glaucoma? Research software, not a medical device."""
