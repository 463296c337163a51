"""Gives a site's climate, its design temperatures and the weather to expect."""
