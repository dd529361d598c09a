"""Where in the retina is the evidence for glaucoma? Research software, not a medical device."""

__version__ = "0.1.0"
