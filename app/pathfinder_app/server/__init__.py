"""The web server: the page, the API, the volumes that the viewer reads, and live events, all on one port."""
